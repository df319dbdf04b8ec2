//! A document's version, and the following of references within it.

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// More references in a row than this can only be a loop.
const MAX_HOPS: usize = 32;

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
}

/// The part of `root` that a URL's fragment names.
pub(crate) fn find<'a>(root: &'a Value, fragment: &str) -> Option<&'a Value> {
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
