//! A document's version, and the following of references within it.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// The most references that are followed in a row. More can only be a loop.
pub(crate) const MAX_HOPS: usize = 32;

/// How many schemas that apply to one value together are looked at.
const FAMILY_SIZE: usize = 64;

/// The text is JSON or YAML, but no API description that we can read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotOpenApi(pub(crate) String);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Document<'a> {
    pub(crate) root: &'a Value,
    pub(crate) is_swagger: bool,
}

impl<'a> Document<'a> {
    pub(crate) fn new(root: &'a Value) -> Result<Self, NotOpenApi> {
        let version = |key: &str| root.get(key).map(reach_core::json::plain);
        let is_swagger = match (version("openapi"), version("swagger")) {
            (Some(version), _) if version.starts_with('3') => false,
            (_, Some(version)) if version.starts_with('2') => true,
            (Some(version), _) | (_, Some(version)) => {
                return Err(NotOpenApi(format!(
                    "its version is {version}, and only Swagger 2.0 and OpenAPI 3 can be read"
                )));
            }
            (None, None) => {
                return Err(NotOpenApi("it is no OpenAPI document: it has no `openapi` or `swagger` key".to_owned()));
            }
        };
        Ok(Self { root, is_swagger })
    }

    /// What `reference` points to.
    pub(crate) fn target(&self, reference: &str) -> Result<&'a Value, String> {
        match reference.strip_prefix('#') {
            Some(fragment) => find(self.root, fragment).ok_or_else(|| format!("`{reference}` points to nothing")),
            None => Err(format!("`{reference}` was not read")),
        }
    }

    /// `value` itself, or what its `$ref` leads to in the end.
    pub(crate) fn resolve(&self, mut value: &'a Value) -> Result<&'a Value, String> {
        for _ in 0..MAX_HOPS {
            match value["$ref"].as_str() {
                Some(reference) => value = self.target(reference)?,
                None => return Ok(value),
            }
        }
        Err(format!("{} leads round in a circle", value["$ref"]))
    }

    /// The entries of a section such as `/paths`, of which any part may be a reference.
    pub(crate) fn section(&self, pointer: &str) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
        let written = find(self.root, pointer).unwrap_or(&Value::Null);
        let referred = match written.get("$ref") {
            Some(_) => self.resolve(written).unwrap_or(&Value::Null),
            None => &Value::Null,
        };
        let inherited = members(referred).filter(|(name, _)| written.get(name).is_none());
        inherited.chain(members(written)).filter(|(name, _)| *name != "$ref")
    }

    /// `schema` and those that it takes in through `$ref` and the lists under `keywords`, nearest first.
    pub(crate) fn family(&self, schema: &'a Value, keywords: &[&str]) -> Vec<&'a Value> {
        let mut family = vec![schema];
        for next in 0..FAMILY_SIZE {
            let Some(&member) = family.get(next) else { break };
            family.extend(member["$ref"].as_str().and_then(|reference| self.target(reference).ok()));
            family.extend(keywords.iter().flat_map(|keyword| items(&member[keyword])));
        }
        family
    }
}

/// The part of `root` that a URL's fragment names, also if a step on the way is a reference within `root`.
pub(crate) fn find<'a>(root: &'a Value, fragment: &str) -> Option<&'a Value> {
    let mut fragment = Cow::Borrowed(fragment);
    for _ in 0..MAX_HOPS {
        match written_at(root, &fragment) {
            Some(found) => return Some(found),
            None => fragment = onward_reference(root, &fragment)?.strip_prefix('#')?.to_owned().into(),
        }
    }
    None
}

/// The reference that `fragment` comes to, if a step on its way is itself a reference.
pub(crate) fn onward_reference(root: &Value, fragment: &str) -> Option<String> {
    fragment.rmatch_indices('/').find_map(|(at, _)| {
        let reference = written_at(root, &fragment[..at])?["$ref"].as_str()?;
        let separator = if reference.contains('#') { "" } else { "#" };
        Some(format!("{reference}{separator}{}", &fragment[at..]))
    })
}

/// The part of `root` that a URL's fragment names, without following any reference.
pub(crate) fn written_at<'a>(root: &'a Value, fragment: &str) -> Option<&'a Value> {
    root.pointer(&percent_decode_str(fragment).decode_utf8_lossy()).or_else(|| root.pointer(fragment))
}

/// The items of a list, or none.
pub(crate) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The members of an object, or none.
pub(crate) fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// A flag, which some documents put in quotes.
pub(crate) fn flag(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.parse().ok())
}
