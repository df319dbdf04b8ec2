//! Business settings, such as `refunds`, that narrow the tools on offer.

use std::collections::{BTreeMap, BTreeSet};

use crate::values::TOOL_NAME;
use crate::{Fields, Key, Keys, Patterns, Setting, Shape};

pub(crate) const KEYS: Keys = Keys::new(&[Key::new(
    "scenes",
    Shape::Entries(&Shape::Map(&SCENE)),
    "Business settings that narrow the tools on offer, by name.",
)]);

const SCENE: Keys = Keys::new(&[
    Key::new("tools", Shape::PATTERNS, "The scene's own tools."),
    Key::new("borrow", Shape::TEXTS, "Other scenes whose tools it offers too."),
    Key::new(
        "needs",
        Shape::List(&Shape::Pattern(TOOL_NAME)),
        "The tools that its business needs, whether or not they exist yet.",
    ),
]);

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

/// A scene as it is written, before the tools that it borrows are added.
struct Written<'a> {
    tools: Patterns,
    borrows: Vec<&'a str>,
    needs: BTreeSet<String>,
}

pub(crate) fn read_scenes(root: &Fields<'_>, tool_names: &[String]) -> BTreeMap<String, Scene> {
    let entries = root.entries("scenes");
    let names: Vec<&str> = entries.iter().map(Setting::name).collect();
    let mut written = BTreeMap::new();
    for fields in entries.iter().filter_map(Setting::fields) {
        let scene = Written {
            tools: Patterns::read(&fields.list("tools"), tool_names),
            borrows: fields.list("borrow").iter().filter_map(|other| other.word(&names)).collect(),
            needs: fields.list("needs").into_iter().filter_map(read_need).collect(),
        };
        fields.finish();
        written.insert(fields.owner().name(), scene);
    }
    let mut scenes = BTreeMap::new();
    for (name, scene) in &written {
        let tools = with_borrowed(name, &written);
        scenes.insert((*name).to_owned(), Scene { own: scene.tools.clone(), tools, needs: scene.needs.clone() });
    }
    scenes
}

/// The tools of the scene `name`, of those that it borrows, of those that they borrow, and so on.
fn with_borrowed(name: &str, scenes: &BTreeMap<&str, Written<'_>>) -> Patterns {
    let mut patterns = Patterns::default();
    let mut seen = BTreeSet::new();
    let mut waiting = vec![name];
    while let Some(name) = waiting.pop() {
        let is_new = seen.insert(name);
        if is_new && let Some(scene) = scenes.get(name) {
            patterns.add(&scene.tools);
            waiting.extend(&scene.borrows);
        }
    }
    patterns
}

fn read_need(item: Setting<'_>) -> Option<String> {
    let name = item.text()?;
    if !reach_core::names::is_tool(name) {
        return item.must_be("whole names of tools, such as shop__refund_order");
    }
    Some(name.to_owned())
}
