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
        fields.finish();
        Some((entry.name().to_owned(), scene))
    };
    let own: BTreeMap<String, (Patterns, Vec<&str>)> = entries.iter().filter_map(read).collect();
    let with_borrowed = |name: &str| {
        let (mut patterns, mut seen, mut waiting) = (Patterns::default(), BTreeSet::new(), vec![name]);
        while let Some(name) = waiting.pop() {
            if let Some((tools, borrowed)) = own.get(name).filter(|_| seen.insert(name)) {
                patterns.add(tools);
                waiting.extend(borrowed);
            }
        }
        patterns
    };
    own.iter()
        .map(|(name, (tools, _))| (name.clone(), Scene { own: tools.clone(), tools: with_borrowed(name) }))
        .collect()
}
