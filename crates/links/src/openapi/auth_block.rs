//! Turns a document's security schemes into `auth` settings.

use std::collections::BTreeSet;

use reach_catalog::secret_variable;
use reach_core::names;
use reach_openapi::{Credential, Operation, Scheme};
use serde_json::{Value, json};

/// The set of schemes that satisfies the most operations. Empty if none needs any.
pub(super) fn commonest<'a>(operations: &[&'a Operation]) -> &'a [Scheme] {
    let mut counts: Vec<(&[Scheme], usize)> = Vec::new();
    for schemes in operations.iter().flat_map(|operation| &operation.security) {
        match counts.iter_mut().find(|(counted, _)| counted == schemes) {
            Some((_, count)) => *count += 1,
            None => counts.push((schemes, 1)),
        }
    }
    // Of two that do equally well, one secret is less to set than a name and a password.
    let is_simple = |schemes: &[Scheme]| schemes.iter().all(|scheme| scheme.credential != Credential::Basic);
    counts
        .into_iter()
        .rev()
        .max_by_key(|(schemes, count)| (*count, is_simple(schemes)))
        .map(|(schemes, _)| schemes)
        .unwrap_or_default()
}

/// What an operation needs instead of the receptor's `shared` schemes, if they do not suit it.
pub(super) fn exception<'a>(operation: &'a Operation, shared: &[Scheme]) -> Option<&'a [Scheme]> {
    let needed = operation.security.first().map_or(&[][..], Vec::as_slice);
    let is_suited = needed == shared || operation.security.iter().any(|schemes| schemes == shared);
    if is_suited { None } else { Some(needed) }
}

/// The value of `auth` that sends `schemes`.
pub(super) fn setting(schemes: &[Scheme]) -> Value {
    let block = |scheme: &Scheme| {
        let name = Some(names::clean(&scheme.name))
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| names::tag(&scheme.name));
        let secret = |suffix: &str| json!({ "secret": format!("{name}{suffix}") });
        match &scheme.credential {
            Credential::Bearer => json!({ "type": "bearer", "token": secret("") }),
            Credential::Basic => {
                json!({ "type": "basic", "username": secret("_username"), "password": secret("_password") })
            }
            Credential::ApiKey(place, name) => {
                json!({ "type": "api_key", "in": place.as_str(), "name": name, "key": secret("") })
            }
        }
    };
    match schemes {
        [] => json!("none"),
        [only] => block(only),
        together => together.iter().map(block).collect(),
    }
}

/// The environment variables behind every `{secret: NAME}` in a receptor's `auth` settings.
pub(super) fn variables(receptor: &str, file: &Value) -> BTreeSet<String> {
    let owners = file["operations"].as_array().into_iter().flatten().chain([file]);
    let blocks =
        owners.flat_map(|owner| owner["auth"].as_array().map_or(std::slice::from_ref(&owner["auth"]), Vec::as_slice));
    let sources = blocks.filter_map(Value::as_object).flat_map(|block| block.values());
    sources.filter_map(|source| Some(secret_variable(receptor, source["secret"].as_str()?))).collect()
}
