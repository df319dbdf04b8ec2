//! Turns one receptor file into tools. What is particular to a protocol is left to its [`ReceptorType`].

use std::collections::{HashMap, HashSet};
use std::path::Path;

use reach_core::names;
use reach_outbound::Network;

use super::operation::{Policy, nothing_to_publish};
use super::passwords::Passwords;
use super::{Definition, Operation, Receptor, ReceptorType};
use crate::chains::Chains;
use crate::connections::read_network;
use crate::problem::Place;
use crate::saved_plans::{SavedPlans, Unresolved};
use crate::secret::Secrets;
use crate::versions::{self, Overlay};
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
    pub(super) names: HashSet<String>,
    pub(super) tools: Vec<Tool>,
    pub(super) passwords: Passwords,
    pub(crate) plans: Vec<Unresolved>,
}

impl<'a> Compiler<'a> {
    pub(crate) fn new(
        types: &'a [&'a dyn ReceptorType],
        settings: Option<&Settings>,
        secrets: &'a Secrets<'a>,
        chains: &'a Chains,
    ) -> Self {
        let (limits, network) =
            settings.map(|settings| (settings.limits, settings.network.clone())).unwrap_or_default();
        Self {
            types,
            limits,
            network,
            secrets,
            chains,
            receptors: HashMap::new(),
            without_returns: Vec::new(),
            names: HashSet::new(),
            tools: Vec::new(),
            passwords: Passwords::default(),
            plans: Vec::new(),
        }
    }

    /// Both names of every operation, disabled ones too, and the tools.
    pub(crate) fn finish(self) -> (Vec<String>, Vec<Tool>) {
        let mut names: Vec<String> = self.names.into_iter().collect();
        names.sort();
        (names, self.tools)
    }

    pub(crate) fn add(&mut self, root: Setting<'_>, folder: &Path) {
        let first = self.tools.len();
        for overlay in self.compile(root, folder).unwrap_or_default() {
            let mut compiler = Self {
                limits: self.limits,
                network: self.network.clone(),
                ..Self::new(self.types, None, self.secrets, self.chains)
            };
            compiler.compile(root.with_node(&overlay.node), folder);
            for version in compiler.tools {
                let base = self.tools[first..].iter_mut().find(|base| base.name == version.name);
                if let Some((base, place)) = base.zip(overlay.place_for(&version)) {
                    versions::adopt(base, version, overlay.label, place);
                }
            }
            for base in self.tools[first..].iter().filter(|base| base.labelled(Some(overlay.label)).is_none()) {
                overlay.place_for(base).inspect(|place| {
                    place.warn(format!(
                        "{} has no version `{}`, for the reason that is given beside this",
                        base.name, overlay.label
                    ))
                });
            }
        }
    }

    /// Adds the tools of one file, and gives its versions.
    fn compile<'s>(&mut self, root: Setting<'s>, folder: &Path) -> Option<Vec<Overlay<'s>>> {
        let fields = root.fields()?;
        let listed = fields.get("operations").map(read_operations).unwrap_or_default();
        let overlays =
            Overlay::all(&fields, &listed.iter().map(|listed| (listed.id, &listed.fields)).collect::<Vec<_>>());
        let id = fields.require("id").and_then(|id| self.read_id(id));
        let types: Vec<_> = self
            .types
            .iter()
            .copied()
            .chain([&SavedPlans as &dyn ReceptorType])
            .map(|kind| (kind.name(), kind))
            .collect();
        let kind = fields.require("type")?.choice(&types)?;
        let policy = Policy::default().overridden_by(&fields, self.chains);
        let enabled = fields.boolean("enabled").unwrap_or(true);
        let receptor = self.open(id.unwrap_or("invalid"), &fields, folder);
        let definitions = kind.define(&receptor);
        fields.finish();
        let unlisted = Fields::none(root);
        if let Some(operations) = &receptor.operations {
            let mut by_id: HashMap<String, Definition> =
                definitions.into_iter().map(|found| (found.id.clone(), found)).collect();
            for Operation { id, fields, enabled: own } in operations {
                self.add_tool(receptor.id, id, fields, &policy, by_id.remove(*id), enabled && *own);
                fields.finish();
            }
        } else {
            for definition in definitions {
                let id = definition.id.clone();
                self.add_tool(receptor.id, &id, &unlisted, &policy, Some(definition), enabled);
            }
        }
        let without_returns = std::mem::take(&mut self.without_returns);
        if !without_returns.is_empty() {
            fields.get("publish_returns")?.warn(nothing_to_publish(&without_returns.join("`, `")));
        }
        Some(overlays)
    }

    pub(crate) fn open<'r>(&self, id: &'r str, fields: &'r Fields<'r>, folder: &'r Path) -> Receptor<'r>
    where
        'a: 'r,
    {
        let (operations, network) =
            (fields.get("operations").map(read_operations), read_network(fields, &self.network, self.secrets, id));
        Receptor {
            id,
            fields,
            operations,
            network,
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

fn read_operations(list: Setting<'_>) -> Vec<Operation<'_>> {
    let mut operations = Vec::new();
    for item in list.list() {
        let Some(fields) = item.fields() else { continue };
        fields.get("versions");
        let id = fields.require("id").and_then(|id| match id.text()? {
            text if names::is_operation(text) => Some(text),
            _ => id.must_be("made of letters, digits, `_` and `-`"),
        });
        operations.extend(id.map(|id| Operation { id, enabled: fields.boolean("enabled").unwrap_or(true), fields }));
    }
    operations
}
