//! Turns one receptor file into tools. What is particular to a protocol is left to its [`ReceptorType`].

use std::collections::{HashMap, HashSet};
use std::path::Path;

use reach_core::names;
use reach_outbound::Network;

use super::operation::{Inheritance, Policy, nothing_to_publish};
use super::passwords::Passwords;
use super::{Definition, Form, Operation, Receptor, ReceptorType, form, with_plans};
use crate::argument_rules::read_shared_rules;
use crate::chains::Chains;
use crate::connections::read_network;
use crate::problem::Place;
use crate::saved_plans::Unresolved;
use crate::secret::Secrets;
use crate::versions::Overlay;
use crate::{Fields, Limits, Setting, Settings, Tool};

/// Compiles receptor files one after another, keeping their names apart.
pub(crate) struct Compiler<'a> {
    types: &'a [&'a dyn ReceptorType],
    pub(crate) limits: Limits,
    network: Network,
    secrets: &'a Secrets<'a>,
    pub(super) chains: &'a Chains,
    receptors: HashMap<String, Place>,
    /// The operations of the file being read that inherit `publish_returns` and have nothing to publish.
    pub(super) without_returns: Vec<String>,
    /// Those of that file's own `arguments` that an operation has turned out to have.
    pub(super) shared_arguments_met: HashSet<String>,
    pub(super) names: HashSet<String>,
    pub(super) tools: Vec<Tool>,
    pub(super) passwords: Passwords,
    /// Replies have definitions of their own.
    pub(super) returned_passwords: Passwords,
    pub(crate) plans: Vec<Unresolved>,
}

impl<'a> Compiler<'a> {
    pub(crate) fn new(
        types: &'a [&'a dyn ReceptorType],
        settings: Option<&Settings>,
        secrets: &'a Secrets<'a>,
        chains: &'a Chains,
    ) -> Self {
        Self {
            types,
            limits: settings.map(|settings| settings.limits).unwrap_or_default(),
            network: settings.map(|settings| settings.network.clone()).unwrap_or_default(),
            secrets,
            chains,
            receptors: HashMap::new(),
            without_returns: Vec::new(),
            shared_arguments_met: HashSet::new(),
            names: HashSet::new(),
            tools: Vec::new(),
            passwords: Passwords::default(),
            returned_passwords: Passwords::default(),
            plans: Vec::new(),
        }
    }

    /// Both names of every operation, disabled ones too, and the tools.
    pub(crate) fn finish(self) -> (Vec<String>, Vec<Tool>) {
        let mut names: Vec<String> = self.names.into_iter().collect();
        names.sort();
        (names, self.tools)
    }

    /// Adds the tools of one file, with their versions.
    pub(crate) fn add(&mut self, root: Setting<'_>, folder: &Path) {
        let first = self.tools.len();
        for overlay in self.compile(root, folder).unwrap_or_default() {
            let mut compiler = Self {
                limits: self.limits,
                network: self.network.clone(),
                ..Self::new(self.types, None, self.secrets, self.chains)
            };
            compiler.compile(root.with_node(&overlay.node), folder);
            overlay.attach(compiler.tools, &mut self.tools[first..]);
        }
    }

    /// Adds the tools of one file, and gives its versions.
    fn compile<'s>(&mut self, root: Setting<'s>, folder: &Path) -> Option<Vec<Overlay<'s>>> {
        let mut fields = root.fields()?;
        let listed = fields.get("operations").map(|list| read_operations(list, &[])).unwrap_or_default();
        let overlays = Overlay::all(&fields, &listed);
        let id = fields.require("id").and_then(|id| self.read_id(id));
        let types: Vec<_> = with_plans(self.types).into_iter().map(|kind| (kind.name(), kind)).collect();
        let kind = fields.require("type")?.choice(&types)?;
        let policy = Policy::default().overridden_by(&fields, self.chains);
        let inherited = Inheritance { policy, arguments: read_shared_rules(&fields) };
        let enabled = fields.boolean_or_default("enabled");
        let receptor = self.open(id.unwrap_or("invalid"), &mut fields, kind.forms(), folder);
        form::require_keys(kind.forms(), receptor.fields);
        let definitions = kind.define(&receptor);
        receptor.fields.finish();
        let has_definitions = !definitions.is_empty();
        self.add_tools(&receptor, definitions, &inherited, enabled);
        // A misspelt name would leave the argument to the model.
        let met = std::mem::take(&mut self.shared_arguments_met);
        for rule in inherited.arguments.iter().filter(|rule| has_definitions && !met.contains(rule.entry.name())) {
            rule.entry.report(format!("no operation has an argument `{}`", rule.entry.name()));
        }
        let without_returns = std::mem::take(&mut self.without_returns);
        if !without_returns.is_empty() {
            receptor.fields.get("publish_returns")?.warn(nothing_to_publish(&without_returns.join("`, `")));
        }
        Some(overlays)
    }

    /// Adds a tool for each operation that the receptor lists; or for each definition, if it has no list.
    fn add_tools<'r>(
        &mut self,
        receptor: &Receptor<'r>,
        definitions: Vec<Definition>,
        inherited: &Inheritance<'r>,
        enabled: bool,
    ) {
        let Some(operations) = &receptor.operations else {
            for definition in definitions {
                let id = definition.id.clone();
                let no_keys = Fields::none(receptor.fields.owner().with_shape(super::OPERATIONS.shape.of_items()));
                self.add_tool(receptor.id, &id, &no_keys, inherited, Some(definition), enabled);
            }
            return;
        };
        let mut by_id: HashMap<String, Definition> =
            definitions.into_iter().map(|found| (found.id.clone(), found)).collect();
        for Operation { id, fields, enabled: is_own_enabled } in operations {
            self.add_tool(receptor.id, id, fields, inherited, by_id.remove(*id), enabled && *is_own_enabled);
            fields.finish();
        }
    }

    /// Prepares a receptor file for the type that has these `forms`.
    pub(crate) fn open<'r, 'f: 'r>(
        &self,
        id: &'r str,
        fields: &'r mut Fields<'f>,
        forms: &'static [Form],
        folder: &'r Path,
    ) -> Receptor<'r>
    where
        'a: 'r,
    {
        fields.declare(form::receptor_keys(forms));
        Receptor {
            id,
            operations: fields.get("operations").map(|list| read_operations(list, forms)),
            network: read_network(fields, &self.network, self.secrets, id),
            fields,
            folder,
            limits: self.limits,
            secrets: self.secrets,
            roles: self.chains,
        }
    }

    fn read_id<'s>(&mut self, setting: Setting<'s>) -> Option<&'s str> {
        match setting.text()? {
            id if !names::is_receptor(id) => setting.must_be(names::RECEPTOR_RULE),
            crate::GATEWAY => setting.error("the gateway keeps this id for its own secrets"),
            id if let Some(other) = self.receptors.get(id) => {
                setting.error(format!("another file already has the id `{id}`: {other}"))
            }
            id => {
                self.receptors.insert(id.to_owned(), setting.place());
                Some(id)
            }
        }
    }
}

pub(crate) fn check_tool_name(name: &str, place: Setting<'_>) -> Option<()> {
    if !names::is_tool(name) {
        return place
            .error(format!("the tool name `{name}` must be a letter, then letters, digits, `_` and `-`, 64 at most"));
    }
    if names::RESERVED_TOOLS.contains(&name) {
        return place.error(format!("the gateway keeps the name `{name}` for a tool of its own"));
    }
    Some(())
}

fn read_operations<'s>(list: Setting<'s>, forms: &'static [Form]) -> Vec<Operation<'s>> {
    let mut operations = Vec::new();
    for mut fields in list.list().iter().filter_map(Setting::fields) {
        fields.declare(form::operation_keys(forms));
        // `Overlay` reads the versions. Asking for the key here keeps it from being reported as unknown.
        fields.get("versions");
        let Some(id) = fields.require("id").and_then(read_operation_id) else { continue };
        operations.push(Operation { id, enabled: fields.boolean_or_default("enabled"), fields });
    }
    operations
}

fn read_operation_id(setting: Setting<'_>) -> Option<&str> {
    let id = setting.text()?;
    if !names::is_operation(id) {
        return setting.must_be("made of letters, digits, `_` and `-`");
    }
    Some(id)
}
