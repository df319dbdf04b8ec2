//! Fields that are kept from some eyes.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What stands in for a value that is not shown.
pub const MASK: &str = "***";

/// Names such as `phone` or `customer.phone`. Each matches at any depth, through lists, and in any
/// letter case, so that a reply which changes its shape does not uncover a field.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldNames(pub Vec<String>);

impl FieldNames {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the field at the dotted `path` is one of these.
    pub fn cover(&self, path: &str) -> bool {
        let path = path.to_lowercase();
        self.0.iter().any(|name| {
            path.strip_suffix(&name.to_lowercase()).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        })
    }

    /// Whether `text` may speak of one of these.
    pub fn occur_in(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        self.0.iter().filter_map(|name| name.rsplit('.').next()).any(|last| text.contains(&last.to_lowercase()))
    }

    /// Masks these fields in `value`, which lies at `path`, and adds what they held to `taken`.
    pub fn mask(&self, value: &mut Value, path: &str, taken: &mut Vec<Value>) {
        self.visit(value, path, &mut |field| {
            taken.push(std::mem::replace(field, MASK.into()));
            true
        });
    }

    /// Removes these fields from `value`.
    pub fn hide(&self, value: &mut Value) {
        self.visit(value, "", &mut |_| false);
    }

    /// `treat` says whether a field stays.
    fn visit(&self, value: &mut Value, path: &str, treat: &mut impl FnMut(&mut Value) -> bool) {
        match value {
            _ if self.is_empty() => {}
            Value::Array(items) => items.iter_mut().for_each(|item| self.visit(item, path, treat)),
            Value::Object(members) => members.retain(|name, member| {
                let path = format!("{path}.{name}");
                if self.cover(&path) {
                    return treat(member);
                }
                self.visit(member, &path, treat);
                true
            }),
            // Models and upstreams both wrap JSON in text.
            Value::String(text) if text.trim_start().starts_with(['{', '[']) && self.occur_in(text) => {
                match serde_json::from_str(text) {
                    Ok(mut inner) => {
                        self.visit(&mut inner, path, treat);
                        *text = Value::to_string(&inner);
                    }
                    Err(_) => MASK.clone_into(text),
                }
            }
            _ => {}
        }
    }
}
