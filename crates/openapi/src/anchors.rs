//! The names that schemas give themselves with `$anchor`.

use std::collections::HashMap;

use reach_core::json::pointer_step;
use serde_json::Value;

/// The JSON Pointer of each anchor in one document. A name that several schemas have leads to none.
pub(crate) struct Anchors(HashMap<String, Option<String>>);

enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

impl Anchors {
    pub(crate) fn of(document: &Value) -> Self {
        let mut anchors = Self(HashMap::new());
        anchors.gather(document, &mut Vec::new());
        anchors
    }

    /// The pointer that `fragment` stands for, or else `fragment` itself.
    pub(crate) fn pointer<'a>(&'a self, fragment: &'a str) -> &'a str {
        self.0.get(fragment).and_then(Option::as_deref).unwrap_or(fragment)
    }

    fn gather<'a>(&mut self, value: &'a Value, path: &mut Vec<Step<'a>>) {
        match value {
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    path.push(Step::Index(index));
                    self.gather(item, path);
                    path.pop();
                }
            }
            Value::Object(members) => {
                for (key, member) in members {
                    if let ("$anchor" | "$dynamicAnchor", Some(name)) = (key.as_str(), member.as_str()) {
                        self.add(name, path);
                    }
                    path.push(Step::Key(key));
                    self.gather(member, path);
                    path.pop();
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, name: &str, path: &[Step<'_>]) {
        let step = |step: &Step<'_>| match step {
            Step::Key(key) => format!("/{}", pointer_step(key)),
            Step::Index(index) => format!("/{index}"),
        };
        let pointer: String = path.iter().map(step).collect();
        let known = self.0.entry(name.to_owned()).or_insert_with(|| Some(pointer.clone()));
        if known.as_ref() != Some(&pointer) {
            *known = None;
        }
    }
}
