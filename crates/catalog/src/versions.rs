//! A tool's other versions. Each is its receptor file, compiled again with that version's keys laid over it.

use std::collections::BTreeSet;

use reach_core::names::{self, BASE};

use crate::node::Node;
use crate::{Fields, Setting, Tool};

/// What a tool is called and how its repeats are known must be the same in every version.
const SHARED_KEYS: [&str; 9] =
    ["id", "type", "operations", "versions", "expose_as", "enabled", "identity", "resource", "deduplicate"];

/// A receptor file as one version has it.
pub(crate) struct Overlay<'a> {
    pub(crate) label: &'a str,
    pub(crate) node: Node,
    /// Where the receptor as a whole declares it, if it does.
    shared: Option<Setting<'a>>,
    /// The operations that declare it themselves, and where.
    own: Vec<(&'a str, Setting<'a>)>,
}

impl<'a> Overlay<'a> {
    /// One for each label in the file. `operations` are its listed ones, with their ids.
    pub(crate) fn all(receptor: &Fields<'a>, operations: &[(&'a str, &Fields<'a>)]) -> Vec<Self> {
        let shared = declared(receptor);
        let own: Vec<(&str, Setting<'_>)> = operations
            .iter()
            .flat_map(|(id, fields)| declared(fields).into_iter().map(|version| (*id, version)))
            .collect();
        let labels: BTreeSet<&str> =
            shared.iter().chain(own.iter().map(|(_, version)| version)).map(Setting::name).collect();
        let overlay = |label| {
            let shared = shared.iter().copied().find(|version| version.name() == label);
            let own = own.iter().copied().filter(|(_, version)| version.name() == label).collect();
            let mut overlay = Self { label, node: receptor.owner().node().clone(), shared, own };
            overlay.apply();
            overlay
        };
        labels.into_iter().map(overlay).collect()
    }

    /// Where the version is declared for `tool`, if it is.
    pub(crate) fn place_for(&self, tool: &Tool) -> Option<Setting<'a>> {
        let own = self.own.iter().find(|(id, _)| names::tool(&tool.receptor, id) == tool.canonical_name);
        own.map(|(_, version)| *version).or(self.shared)
    }

    fn apply(&mut self) {
        self.shared.iter().for_each(|version| self.node.merge(version.node()));
        let Node::Map(members) = &mut self.node else { return };
        let Some(list) = members.iter_mut().find(|member| member.key.as_deref() == Some("operations")) else { return };
        let operations = match &mut list.node {
            Node::List(items) => items.iter_mut().map(|item| &mut item.node).collect(),
            only => vec![only],
        };
        for operation in operations {
            let id = operation.member("id").map(|id| id.node.to_value()).unwrap_or_default();
            self.own.iter().filter(|(own, _)| id == *own).for_each(|(_, version)| operation.merge(version.node()));
        }
    }
}

fn declared<'a>(fields: &Fields<'a>) -> Vec<Setting<'a>> {
    let sound = |version: Setting<'a>| {
        if version.name() == BASE || !names::is_argument(version.name()) {
            return version
                .error(format!("a version's name is made of letters, digits, `_`, `.` and `-`, and is not `{BASE}`"));
        }
        if !version.is_map() {
            return version.must_be("a map of the keys in which it differs");
        }
        match version.entries().into_iter().find(|key| SHARED_KEYS.contains(&key.name())) {
            Some(key) => key.error(format!("`{}` is the same in every version", key.name())),
            None => Some(version),
        }
    };
    fields.entries("versions").into_iter().filter_map(sound).collect()
}

/// Makes `version` one of the versions of `base`, if it can stand in its place.
pub(crate) fn adopt(base: &mut Tool, mut version: Tool, label: &str, place: Setting<'_>) -> Option<()> {
    if base.link.plan().is_some() {
        return place.error("a plan has no versions; the tools of its steps can");
    }
    if version.write != base.write || version.resilience.is_background() != base.resilience.is_background() {
        return place.error(format!(
            "every version of {} must agree on whether it writes, and on whether it runs in the background",
            base.name
        ));
    }
    version.label = Some(label.to_owned());
    base.versions.push(version);
    // A call is recorded even if it is refused before its version is chosen.
    let sensitive: BTreeSet<String> =
        base.every_version().flat_map(|tool| tool.safeguards.sensitive.0.clone()).collect();
    base.safeguards.sensitive.0 = sensitive.into_iter().collect();
    base.versions.iter_mut().for_each(|tool| tool.safeguards.sensitive = base.safeguards.sensitive.clone());
    Some(())
}
