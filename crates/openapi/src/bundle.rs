//! Makes one self-contained document of one that is split over several.

use std::collections::{BTreeSet, HashMap};

use reach_core::{json, names};
use serde_json::{Map, Value};
use url::Url;

use crate::anchors::Anchors;
use crate::discriminator::is_reference;
use crate::document::{MAX_HOPS, onward_reference, written_at};

/// The key under which the parts of other documents are kept.
const BUNDLED: &str = "x-reach-bundled";

const MAX_DOCUMENTS: usize = 5_000;

/// Copies what `root`, which came from `origin`, refers to in other documents into it, within
/// `limit` bytes. A reference that cannot be followed is left as it is; the reasons are returned.
pub fn bundle(
    root: &mut Value,
    origin: &Url,
    limit: usize,
    fetch: &mut dyn FnMut(&Url) -> Result<Value, String>,
) -> Vec<String> {
    let taken = root[BUNDLED].as_object().cloned().unwrap_or_default();
    let mut bundler = Bundler {
        origin,
        anchors: Anchors::of(root),
        fetch,
        room: limit,
        documents: HashMap::new(),
        names: HashMap::new(),
        parts: taken,
        waiting: Vec::new(),
        errors: BTreeSet::new(),
    };
    bundler.rewrite(root, origin);
    while let Some((name, mut part, base)) = bundler.waiting.pop() {
        bundler.rewrite(&mut part, &base);
        bundler.parts.insert(name, part);
    }
    if !bundler.parts.is_empty()
        && let Some(members) = root.as_object_mut()
    {
        members.insert(BUNDLED.to_owned(), bundler.parts.into());
    }
    bundler.errors.into_iter().collect()
}

struct Bundler<'a> {
    origin: &'a Url,
    anchors: Anchors,
    fetch: &'a mut dyn FnMut(&Url) -> Result<Value, String>,
    /// How many more bytes may be copied in.
    room: usize,
    documents: HashMap<Url, Result<(Anchors, Value), String>>,
    /// The name in `parts` of each target that has been copied.
    names: HashMap<Url, String>,
    parts: Map<String, Value>,
    /// The parts whose own references are still to be rewritten, each with its name and its document.
    waiting: Vec<(String, Value, Url)>,
    errors: BTreeSet<String>,
}

impl Bundler<'_> {
    fn rewrite(&mut self, value: &mut Value, base: &Url) {
        match value {
            Value::Array(items) => {
                for item in items {
                    self.rewrite(item, base);
                }
            }
            Value::Object(members) => {
                for (key, member) in members {
                    match member {
                        Value::String(reference) if key == "$ref" => self.rewrite_reference(reference, base),
                        _ if key == "discriminator" && member["propertyName"].is_string() => {
                            self.rewrite_mapping(member, base)
                        }
                        // Samples are skipped: they are of no use to a tool, and a `$ref` within one is only data.
                        _ if is_sample(key, member) => {}
                        _ => self.rewrite(member, base),
                    }
                }
            }
            _ => {}
        }
    }

    fn rewrite_mapping(&mut self, discriminator: &mut Value, base: &Url) {
        for (_, target) in discriminator.get_mut("mapping").and_then(Value::as_object_mut).into_iter().flatten() {
            if let Value::String(reference) = target
                && is_reference(reference)
            {
                self.rewrite_reference(reference, base);
            }
        }
    }

    fn rewrite_reference(&mut self, reference: &mut String, base: &Url) {
        if base == self.origin && reference.starts_with("#/") {
            return;
        }
        let target = base.join(reference).map_err(|error| error.to_string());
        match target.and_then(|target| self.include(&target, 0)) {
            Ok(bundled) => *reference = bundled,
            Err(error) => {
                // A bare fragment gets its file's name, since it would otherwise point into the root document.
                if reference.starts_with('#') {
                    reference.insert_str(0, base.path().rsplit('/').next().unwrap_or_default());
                }
                let file = reference.split('#').next().unwrap_or_default();
                self.errors.insert(format!("`{file}` was not read: {error}"));
            }
        }
    }

    /// Copies `target` in, unless it is there already, and returns its reference in the bundled document.
    fn include(&mut self, target: &Url, hops: usize) -> Result<String, String> {
        let fragment = target.fragment().unwrap_or_default();
        let mut document = target.clone();
        document.set_fragment(None);
        if document == *self.origin {
            return Ok(format!("#{}", self.anchors.pointer(fragment)));
        }
        if !self.names.contains_key(target) {
            let (anchors, content) = self.read(&document)?;
            let Some(part) = written_at(content, anchors.pointer(fragment)).cloned() else {
                let onward = onward_reference(content, fragment).and_then(|reference| document.join(&reference).ok());
                return match onward {
                    Some(onward) if hops < MAX_HOPS => self.include(&onward, hops + 1),
                    _ => Err(format!("it has no `{fragment}`")),
                };
            };
            self.room = self
                .room
                .checked_sub(json::size(&part))
                .ok_or("the parts together are past the limit (`limits.document`)")?;
            let path = if fragment.is_empty() { document.path() } else { fragment };
            let last_step = path.rsplit('/').next().unwrap_or_default();
            let wanted = names::clean(last_step.split('.').next().unwrap_or_default());
            let name =
                names::unique(&wanted, names::MAX_LENGTH, |name| name.is_empty() || self.parts.contains_key(name));
            self.parts.insert(name.clone(), Value::Null);
            self.names.insert(target.clone(), name.clone());
            self.waiting.push((name, part, document));
        }
        Ok(format!("#/{BUNDLED}/{}", self.names[target]))
    }

    fn read(&mut self, document: &Url) -> Result<&(Anchors, Value), String> {
        if !self.documents.contains_key(document) && self.documents.len() >= MAX_DOCUMENTS {
            return Err(format!("the document is split over more than {MAX_DOCUMENTS} files"));
        }
        let fetch = || (self.fetch)(document).map(|content| (Anchors::of(&content), content));
        self.documents.entry(document.clone()).or_insert_with(fetch).as_ref().map_err(String::clone)
    }
}

/// Whether a member holds sample data. A property that happens to be called `example` does not.
fn is_sample(key: &str, member: &Value) -> bool {
    matches!(key, "example" | "examples" | "x-examples")
        && !["$ref", "type", "allOf", "oneOf", "anyOf"].iter().any(|key| member.get(key).is_some())
}
