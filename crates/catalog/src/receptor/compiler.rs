//! Turns one receptor file into tools. What is particular to a protocol is left to its [`ReceptorType`].

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::OnceLock;

use reach_arguments::{Contract, Origin, Validator};
use reach_core::names;
use reach_core::text::clip;
use reach_outbound::Network;

use super::{Definition, Operation, Receptor, ReceptorType};
use crate::argument_rules::{apply_rules, read_rule};
use crate::chains::Chains;
use crate::connections::read_network;
use crate::problem::Place;
use crate::quotas::{COST_UNIT, read_cost};
use crate::saved_plans::{SavedPlans, Unresolved};
use crate::secret::Secrets;
use crate::versions::{self, Overlay};
use crate::{
    Fields, Level, Limits, Lookup, Projection, Repeats, Resilience, Returns, Safeguards, Setting, Settings, Tool,
    Wording,
};

/// The keys that can be set on a receptor and overridden per operation.
#[derive(Debug, Default)]
struct Policy {
    safeguards: Safeguards,
    level: Option<Level>,
    write: Option<bool>,
    idempotent: Option<bool>,
    deduplicate: Option<bool>,
    cost: Option<i64>,
    resilience: Resilience,
    publish_returns: Option<bool>,
}

impl Policy {
    fn overridden_by(&self, fields: &Fields<'_>, chains: &Chains) -> Self {
        Self {
            safeguards: self.safeguards.extended_by(fields, chains),
            level: fields.get("level").and_then(|level| level.choice(&Level::NAMED)).or(self.level),
            write: fields
                .get("effect")
                .and_then(|effect| effect.choice(&[("read", false), ("write", true)]))
                .or(self.write),
            idempotent: fields.boolean("idempotent").or(self.idempotent),
            deduplicate: fields.boolean("deduplicate").or(self.deduplicate),
            cost: fields.get("cost").and_then(read_cost).or(self.cost),
            resilience: self.resilience.overridden_by(fields),
            publish_returns: fields.boolean("publish_returns").or(self.publish_returns),
        }
    }
}

/// Compiles receptor files one after another, keeping their names apart.
pub(crate) struct Compiler<'a> {
    types: &'a [&'a dyn ReceptorType],
    pub(crate) limits: Limits,
    network: Network,
    secrets: &'a Secrets<'a>,
    chains: &'a Chains,
    receptors: HashMap<String, Place>,
    /// The operations of the file being read that inherit `publish_returns` and have nothing to publish.
    without_returns: Vec<String>,
    names: HashSet<String>,
    tools: Vec<Tool>,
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

    /// Every key is read before anything can fail, so that a fault in one never hides another.
    fn add_tool(
        &mut self,
        receptor: &str,
        id: &str,
        fields: &Fields<'_>,
        policy: &Policy,
        definition: Option<Definition>,
        enabled: bool,
    ) -> Option<()> {
        let mut policy = policy.overridden_by(fields, self.chains);
        let canonical_name = names::tool(receptor, id);
        let name = self.claim_name(&canonical_name, fields);
        let wording = Wording::read(fields, definition.as_ref().map_or("", |found| &found.description));
        let rules: Vec<_> =
            fields.entries("arguments").into_iter().filter_map(|entry| Some((entry, read_rule(entry)?))).collect();
        let projection = fields.section("result", Projection::read);
        let written_returns = fields.get("returns").and_then(|returns| returns.schema());
        let properties = definition.as_ref().map(|found| &found.schema.root["properties"]);
        let consumes = definition.as_ref().is_some_and(|found| found.link.consumes());
        let repeats = Repeats::read(fields, policy.deduplicate.unwrap_or(!consumes), properties);
        let fallback = fields.get("fallback").and_then(Lookup::read);

        let Definition { reads, schema, imported, renames, returns, link, .. } = definition?;
        let mut contract = Contract::new(schema, renames, if imported { Origin::Imported } else { Origin::Written });
        // It is only looked at, so that a link which has no such key still refuses it.
        let whole_body = if imported { None } else { fields.owner().value().get("body").cloned() };
        let bodies = whole_body.iter().filter_map(|name| name.as_str()).chain(["body", "request_body"]);
        apply_rules(&mut contract, rules, &bodies.collect::<Vec<_>>());
        if !imported && let Err(fault) = contract.compile() {
            return fields.owner().error(fault);
        }
        let properties = contract.checked().root["properties"].as_object().into_iter().flatten();
        policy
            .safeguards
            .sensitive
            .0
            .extend(properties.filter(|(_, schema)| schema["format"] == "password").map(|(name, _)| name.clone()));
        if let Some(projection) = &projection {
            policy.safeguards.sensitive = projection.follow(std::mem::take(&mut policy.safeguards.sensitive));
        }
        let published = policy.publish_returns.unwrap_or(false);
        let returns = written_returns.or(returns.filter(|_| published && projection.is_none()));
        if published && enabled && returns.is_none() && fields.get("returns").is_none() {
            match fields.get("publish_returns") {
                Some(own) => own.warn(nothing_to_publish(id)),
                None => self.without_returns.push(id.to_owned()),
            }
        }
        let returns = returns.and_then(|schema| {
            let validator = Validator::new(&schema.full())
                .map_err(|fault| fields.owner().error::<()>(format!("`returns` cannot be used: {fault}")));
            Some(Returns { validator: validator.ok()?, schema, published })
        });
        if let Some(name) = name.clone().filter(|_| link.plan().is_some()) {
            self.plans.push(Unresolved { name, place: fields.owner().place(), level: policy.level });
            // Its steps have their own levels and costs.
            (policy.level, policy.cost) = (policy.level.or(Some(Level::Execute)), policy.cost.or(Some(0)));
        }
        let level = policy.level.unwrap_or(if reads { Level::Read } else { Level::RequireConfirm });
        let write = policy.write.unwrap_or(consumes || level != Level::Read);
        if consumes && !write {
            return fields.owner().error("this operation takes what it reads, so it cannot have `effect: read`");
        }
        refuse_idle_keys(fields, level, write);
        let tool = Tool {
            safeguards: policy.safeguards,
            name: name?,
            canonical_name,
            receptor: receptor.to_owned(),
            wording,
            level,
            write,
            idempotent: policy.idempotent.unwrap_or(!write),
            cost: policy.cost.unwrap_or(COST_UNIT),
            repeats,
            resilience: policy.resilience,
            fallback,
            contract,
            projection,
            returns,
            link,
            is_safe: reads,
            label: None,
            versions: Vec::new(),
            version: OnceLock::new(),
        };
        self.tools.extend(enabled.then_some(tool));
        Some(())
    }

    fn claim_name(&mut self, canonical: &str, fields: &Fields<'_>) -> Option<String> {
        let chosen = fields.get("expose_as");
        let (name, place) = match chosen {
            Some(chosen) => (chosen.text()?, chosen),
            None => (canonical, fields.owner()),
        };
        check_tool_name(name, place)?;
        if !self.names.insert(name.to_owned()) || (name != canonical && !self.names.insert(canonical.to_owned())) {
            return place.error(format!("another operation is already called `{name}`"));
        }
        Some(name.to_owned())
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

/// Reports the keys that would have no effect on an operation of this kind.
fn refuse_idle_keys(fields: &Fields<'_>, level: Level, write: bool) {
    let groups: [(&[&'static str], bool, &str); 3] = [
        (&["approve", "confirm_by"], level == Level::RequireConfirm, "at level `require-confirm`"),
        (&["deduplicate", "identity", "resource", "verify"], write, "on a write"),
        (&["fallback"], level == Level::Read && !write, "on a read"),
    ];
    for (keys, _, place) in groups.into_iter().filter(|(_, applies, _)| !applies) {
        for key in keys.iter().filter_map(|key| fields.get(key)) {
            key.error::<()>(format!("`{}` has an effect only {place}", key.name()));
        }
    }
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

fn nothing_to_publish(operations: &str) -> String {
    format!("`publish_returns` has no effect without `returns`; add that to `{}`", clip(operations, 200))
}
