//! Builds one tool from its operation's keys and its link's definition.

use std::sync::OnceLock;

use reach_arguments::{Contract, Origin, Validator};
use reach_core::names;
use reach_core::text::clip;

use super::{Compiler, Definition, SharedKeys, check_tool_name};
use crate::argument_rules::{self, apply_rules, read_rule};
use crate::chains::Chains;
use crate::quotas::{COST, read_cost};
use crate::saved_plans::Unresolved;
use crate::values::TOOL_NAME;
use crate::written_schema::JSON_SCHEMA;
use crate::{
    Errors, Fields, Key, Keys, Level, Lookup, Projection, Repeats, Resilience, Returns, Safeguards, Shape, Tool,
    Wording, errors, projection, repeats, resilience, safeguards, versions, wording,
};

/// The keys that are read of every operation. A type refuses those that would have no effect on it.
pub(super) const KEYS: Keys = Keys::new(&[]).including(&[&OPERATION.keys, &RECOVERY.keys, &POLICY.keys, &SENDING.keys]);

pub(super) const POLICY: SharedKeys = SharedKeys {
    title: "policy keys",
    description: "Set on a receptor, or on an operation, whose value wins.",
    keys: Keys::new(&[
        Key::new("enabled", Shape::Boolean, "Whether it gives any tool.").default("true"),
        Key::new(
            "level",
            Shape::Choice(&Level::NAMED),
            "Whether a call runs at once or waits for a person. \
             Without it, `read` if the protocol says that it only reads, else `require-confirm`.",
        ),
        Key::new(
            "deduplicate",
            Shape::Boolean,
            "Whether a write without an idempotency key gets a derived one. Off for a queue's `pull`.",
        )
        .default("true"),
        Key::new("cost", COST, "What a call takes from a budget. A plan's own is 0.").default("1"),
        resilience::BACKGROUND,
        Key::new("publish_returns", Shape::Boolean, "Whether MCP clients get an `outputSchema`.").default("false"),
    ])
    .including(&[&safeguards::KEYS]),
};

pub(super) const SENDING: SharedKeys = SharedKeys {
    title: "sending keys",
    description: "Set on a receptor, or on an operation, whose value wins. A plan has none of them.",
    keys: Keys::new(&[
        Key::new(
            "effect",
            Shape::Choice(&IS_WRITE),
            "Whether a call may change something. \
             Without it, `read` at level `read` and for an MCP tool that says that it only reads, else `write`.",
        ),
        Key::new(
            "idempotent",
            Shape::Boolean,
            "Whether a call is safe to send again. Without it, only a read is, and an MCP tool that says so.",
        ),
    ])
    .including(&[&errors::KEYS, &resilience::KEYS, &versions::KEYS]),
};

const IS_WRITE: [(&str, bool); 2] = [("read", false), ("write", true)];

pub(super) const OPERATION: SharedKeys = SharedKeys {
    title: "operation keys",
    description: "For an operation of any type.",
    keys: Keys::new(&[
        Key::new(
            "id",
            Shape::Pattern("^[A-Za-z0-9_-]+$"),
            "The operation's name, which it must have. Its tool is `<receptor>__<operation>`.",
        ),
        Key::new("expose_as", Shape::Pattern(TOOL_NAME), "Another name for the tool."),
        argument_rules::KEY,
        projection::KEY,
        Key::new("returns", JSON_SCHEMA, "What a result should look like."),
    ])
    .including(&[&wording::KEYS, &repeats::KEYS]),
};

pub(super) const RECOVERY: SharedKeys = SharedKeys {
    title: "recovery keys",
    description: "For an operation of any type but `plan`.",
    keys: Keys::new(&[
        repeats::VERIFY,
        Key::new(
            "fallback",
            safeguards::LOOKUP,
            "The read that answers when this one is failing, resting or overloaded.",
        ),
    ]),
};

/// The keys of an operation that have an effect only on a write.
const KEYS_OF_WRITES: [&str; 4] = ["deduplicate", "identity", "resource", "verify"];

/// The keys that can be set on a receptor and overridden per operation.
#[derive(Debug, Default)]
pub(super) struct Policy {
    safeguards: Safeguards,
    level: Option<Level>,
    write: Option<bool>,
    idempotent: Option<bool>,
    deduplicate: Option<bool>,
    errors: Errors,
    cost: Option<i64>,
    resilience: Resilience,
    publish_returns: Option<bool>,
}

impl Policy {
    pub(super) fn overridden_by(&self, fields: &Fields<'_>, chains: &Chains) -> Self {
        Self {
            safeguards: self.safeguards.extended_by(fields, chains),
            level: fields.get("level").and_then(|level| level.choice(&Level::NAMED)).or(self.level),
            write: fields.get("effect").and_then(|effect| effect.choice(&IS_WRITE)).or(self.write),
            idempotent: fields.boolean("idempotent").or(self.idempotent),
            deduplicate: fields.boolean("deduplicate").or(self.deduplicate),
            errors: self.errors.overridden_by(fields),
            cost: fields.get("cost").and_then(read_cost).or(self.cost),
            resilience: self.resilience.overridden_by(fields),
            publish_returns: fields.boolean("publish_returns").or(self.publish_returns),
        }
    }
}

impl Compiler<'_> {
    /// Every key is read before anything can fail, so that a fault in one never hides another.
    pub(super) fn add_tool(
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
        let deduplicate = policy.deduplicate.unwrap_or(!consumes && default_flag("deduplicate"));
        let repeats = Repeats::read(fields, deduplicate, properties);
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
        policy.safeguards.sensitive.0.extend(self.passwords.of(contract.checked()));
        if let Some(projection) = &projection {
            policy.safeguards.sensitive = projection.follow(std::mem::take(&mut policy.safeguards.sensitive));
        }
        let published = policy.publish_returns.unwrap_or_else(|| default_flag("publish_returns"));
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
        // An operator who tells how an operation's repeats are known takes it for a write, whatever its upstream claims.
        let hints = link.hints();
        let only_reads = hints.claims_to_read && KEYS_OF_WRITES.iter().all(|key| fields.get(key).is_none());
        let write = policy.write.unwrap_or(consumes || (level != Level::Read && !only_reads));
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
            idempotent: policy.idempotent.unwrap_or(!write || hints.claims_idempotence),
            errors: policy.errors,
            cost: policy.cost.unwrap_or_else(|| KEYS.default_of("cost", read_cost)),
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

fn default_flag(name: &str) -> bool {
    KEYS.default_of(name, |flag| flag.boolean())
}

/// Reports the keys that would have no effect on an operation of this kind.
fn refuse_idle_keys(fields: &Fields<'_>, level: Level, write: bool) {
    let groups: [(&[&'static str], bool, &str); 3] = [
        (&["approve", "confirm_by"], level == Level::RequireConfirm, "at level `require-confirm`"),
        (&KEYS_OF_WRITES, write, "on a write"),
        (&["fallback"], level == Level::Read && !write, "on a read"),
    ];
    for (keys, _, place) in groups.into_iter().filter(|(_, applies, _)| !applies) {
        for key in keys.iter().filter_map(|key| fields.get(key)) {
            key.report(format!("`{}` has an effect only {place}", key.name()));
        }
    }
}

pub(super) fn nothing_to_publish(operations: &str) -> String {
    format!("`publish_returns` has no effect without `returns`; add that to `{}`", clip(operations, 200))
}
