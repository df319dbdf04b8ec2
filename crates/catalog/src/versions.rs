//! A tool's other versions. Each is its receptor file, compiled again with that version's keys laid over it.

use std::collections::{BTreeMap, BTreeSet};

use reach_core::names::{self, BASE};
use serde_json::json;

use crate::node::Node;
use crate::values::PLAIN_NAME;
use crate::{Fields, Key, Keys, Operation, Setting, Shape, Tool};

pub(crate) const KEYS: Keys = Keys::new(&[Key::new(
    "versions",
    Shape::Refined(
        &Shape::Entries(&VERSION),
        || json!({ "propertyNames": { "type": "string", "pattern": PLAIN_NAME, "not": { "const": BASE } } }),
    ),
    "Other versions, by label. Each holds the keys in which it differs, as a JSON Merge Patch.",
)]);

const VERSION: Shape =
    Shape::Refined(&Shape::Any, || json!({ "type": "object", "propertyNames": { "not": { "enum": FIXED_KEYS } } }));

/// The keys that no version can change. They say what a tool is called, and how its repeats are known.
const FIXED_KEYS: [&str; 9] =
    ["id", "type", "operations", "versions", "expose_as", "enabled", "identity", "resource", "deduplicate"];

/// A receptor file as one version has it.
pub(crate) struct Overlay<'a> {
    label: &'a str,
    pub(crate) node: Node,
    /// Where the receptor as a whole declares it, if it does.
    shared: Option<Setting<'a>>,
    /// The operations that declare it themselves, and where.
    own: Vec<(&'a str, Setting<'a>)>,
}

impl<'a> Overlay<'a> {
    /// One for each label in a file, whose listed operations are `operations`.
    pub(crate) fn all(receptor: &Fields<'a>, operations: &[Operation<'a>]) -> Vec<Self> {
        let file = receptor.owner().node();
        let blank = |label| Self { label, node: file.clone(), shared: None, own: Vec::new() };
        let mut by_label = BTreeMap::new();
        for version in declared(receptor) {
            by_label.entry(version.name()).or_insert_with(|| blank(version.name())).shared = Some(version);
        }
        for operation in operations {
            for version in declared(&operation.fields) {
                let overlay = by_label.entry(version.name()).or_insert_with(|| blank(version.name()));
                overlay.own.push((operation.id, version));
            }
        }
        let mut overlays: Vec<Self> = by_label.into_values().collect();
        for overlay in &mut overlays {
            overlay.apply();
        }
        overlays
    }

    /// Gives each of the `compiled` tools of this version to its base among `bases`, if it is declared for that tool.
    pub(crate) fn attach(&self, compiled: Vec<Tool>, bases: &mut [Tool]) {
        for version in compiled {
            if let Some(base) = bases.iter_mut().find(|base| base.name == version.name)
                && let Some(place) = self.place_for(&version)
            {
                adopt(base, version, self.label, place);
            }
        }
        for base in bases {
            if base.labelled(Some(self.label)).is_none()
                && let Some(place) = self.place_for(base)
            {
                place.warn(format!(
                    "{} has no version `{}`, for the reason that is given beside this",
                    base.name, self.label
                ));
            }
        }
    }

    /// Where the version is declared for `tool`, if it is.
    fn place_for(&self, tool: &Tool) -> Option<Setting<'a>> {
        let own = self.own.iter().find(|(id, _)| names::tool(&tool.receptor, id) == tool.canonical_name);
        own.map(|(_, version)| *version).or(self.shared)
    }

    /// Lays the version's keys over the file's.
    fn apply(&mut self) {
        if let Some(version) = self.shared {
            self.node.merge(version.node());
        }
        let Node::Map(members) = &mut self.node else { return };
        let Some(list) = members.iter_mut().find(|member| member.key.as_deref() == Some("operations")) else { return };
        let operations = match &mut list.node {
            Node::List(items) => items.iter_mut().map(|item| &mut item.node).collect(),
            only => vec![only],
        };
        for operation in operations {
            let id = operation.member("id").map(|id| id.node.to_value()).unwrap_or_default();
            for (_, version) in self.own.iter().filter(|(own, _)| id == *own) {
                operation.merge(version.node());
            }
        }
    }
}

/// The sound entries of the `versions` of a receptor or an operation.
fn declared<'a>(fields: &Fields<'a>) -> Vec<Setting<'a>> {
    fields.entries("versions").into_iter().filter_map(checked).collect()
}

fn checked(version: Setting<'_>) -> Option<Setting<'_>> {
    if version.name() == BASE || !names::is_argument(version.name()) {
        return version
            .error(format!("a version's name is made of letters, digits, `_`, `.` and `-`, and is not `{BASE}`"));
    }
    if !version.is_map() {
        return version.must_be("a map of the keys in which it differs");
    }
    if let Some(key) = version.entries().into_iter().find(|key| FIXED_KEYS.contains(&key.name())) {
        return key.error(format!("`{}` is the same in every version", key.name()));
    }
    Some(version)
}

/// Makes `version` one of the versions of `base`, if it can stand in its place.
fn adopt(base: &mut Tool, mut version: Tool, label: &str, place: Setting<'_>) {
    if base.link.plan().is_some() {
        place.report("a plan has no versions; the tools of its steps can");
        return;
    }
    if version.write != base.write || version.resilience.is_background() != base.resilience.is_background() {
        place.report(format!(
            "every version of {} must agree on whether it writes, and on whether it runs in the background",
            base.name
        ));
        return;
    }
    version.label = Some(label.to_owned());
    base.versions.push(version);
    // Every version masks the sensitive fields of all, since a call may be recorded before its version is chosen.
    let sensitive: BTreeSet<String> =
        base.every_version().flat_map(|tool| tool.safeguards.sensitive.0.clone()).collect();
    base.safeguards.sensitive.0 = sensitive.into_iter().collect();
    for version in &mut base.versions {
        version.safeguards.sensitive = base.safeguards.sensitive.clone();
    }
}
