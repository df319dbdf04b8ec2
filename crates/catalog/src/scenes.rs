//! Business settings, such as `refunds`, that narrow the tools on offer.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Fields, Patterns, Setting};

/// The tools of one scene.
#[derive(Debug, Default)]
pub struct Scene {
    /// Those that it names itself.
    pub own: Patterns,
    /// Those, and the tools of the scenes that it borrows.
    pub tools: Patterns,
    /// The tools that its business needs, whether or not they exist yet.
    pub needs: BTreeSet<String>,
}

pub(crate) fn read_scenes(root: &Fields<'_>, tool_names: &[String]) -> BTreeMap<String, Scene> {
    let entries = root.entries("scenes");
    let names: Vec<(&str, &str)> = entries.iter().map(|entry| (entry.name(), entry.name())).collect();
    let read = |entry: &Setting<'_>| {
        let fields = entry.fields()?;
        let scene = (
            Patterns::read(&fields.list("tools"), tool_names),
            fields.list("borrow").iter().filter_map(|other| other.choice(&names)).collect(),
        );
        let needs = fields.list("needs").into_iter().filter_map(read_need).collect();
        fields.finish();
        Some((entry.name().to_owned(), (scene.0, scene.1, needs)))
    };
    let own: BTreeMap<String, (Patterns, Vec<&str>, BTreeSet<String>)> = entries.iter().filter_map(read).collect();
    let with_borrowed = |name: &str| {
        let (mut patterns, mut seen, mut waiting) = (Patterns::default(), BTreeSet::new(), vec![name]);
        while let Some(name) = waiting.pop() {
            if let Some((tools, borrowed, _)) = own.get(name).filter(|_| seen.insert(name)) {
                patterns.add(tools);
                waiting.extend(borrowed);
            }
        }
        patterns
    };
    own.iter()
        .map(|(name, (tools, _, needs))| {
            (name.clone(), Scene { own: tools.clone(), tools: with_borrowed(name), needs: needs.clone() })
        })
        .collect()
}

fn read_need(item: Setting<'_>) -> Option<String> {
    let name = Some(item.text()?).filter(|name| reach_core::names::is_tool(name));
    name.map(str::to_owned).or_else(|| item.must_be("whole names of tools, such as shop__refund_order"))
}
