//! Turns a document's security schemes into `auth` settings.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use reach_catalog::secret_variable;
use reach_core::names;
use reach_openapi::{Credential, Operation, Place, Scheme};
use serde_json::{Value, json};

/// The set of schemes that satisfies the most operations. Empty if none needs any.
pub(super) fn commonest<'a>(operations: &[&'a Operation]) -> &'a [Scheme] {
    let mut counts: Vec<(&[Scheme], usize)> = Vec::new();
    for schemes in operations.iter().flat_map(|operation| acceptable(operation)) {
        match counts.iter_mut().find(|(counted, _)| *counted == schemes) {
            Some((_, count)) => *count += 1,
            None => counts.push((schemes, 1)),
        }
    }
    let best = counts.into_iter().min_by_key(|(schemes, count)| (Reverse(*count), rank(schemes)));
    best.map(|(schemes, _)| schemes).unwrap_or_default()
}

/// What an operation needs instead of the receptor's `shared` schemes, if they do not suit it.
pub(super) fn exception<'a>(operation: &'a Operation, shared: &[Scheme]) -> Option<&'a [Scheme]> {
    let acceptable = acceptable(operation);
    let needed = acceptable.iter().copied().min_by_key(|schemes| rank(schemes)).unwrap_or_default();
    let is_suited = needed == shared || acceptable.contains(&shared);
    if is_suited { None } else { Some(needed) }
}

/// Says which schemes the `shared` setting sends and which it passes over, and where a key has to go in a URL.
pub(super) fn notes(operations: &[&Operation], shared: &[Scheme]) -> Vec<String> {
    let mut notes = Vec::new();
    if !shared.is_empty() {
        let mut note = format!("`auth` sends {}", shared.iter().map(in_words).collect::<Vec<_>>().join(" and "));
        let offered = operations.iter().flat_map(|operation| operation.security.iter().flatten());
        let others: BTreeSet<&str> =
            offered.filter(|scheme| !shared.contains(scheme)).map(|scheme| scheme.name.as_str()).collect();
        if !others.is_empty() {
            note += &format!("; the document also has `{}`", Vec::from_iter(others).join("`, `"));
        }
        notes.push(note);
    }
    let needs_url = |operation: &&&Operation| acceptable(operation).first().is_some_and(|schemes| is_in_url(schemes));
    let exposed = operations.iter().filter(needs_url).count();
    if exposed > 0 {
        notes.push(format!(
            "for {exposed} of the operations the document offers only a key in the URL, where servers and proxies log it"
        ));
    }
    notes
}

/// The operation's alternatives. One that puts a key in the URL counts only if all do.
fn acceptable(operation: &Operation) -> Vec<&[Scheme]> {
    let all = operation.security.iter().map(Vec::as_slice);
    let (in_url, others): (Vec<_>, Vec<_>) = all.partition(|schemes| is_in_url(schemes));
    if others.is_empty() { in_url } else { others }
}

fn is_in_url(schemes: &[Scheme]) -> bool {
    schemes.iter().any(|scheme| matches!(scheme.credential, Credential::ApiKey(Place::Query, _)))
}

/// Lower is better. Another header than `Authorization` may be a mere addition, such as a one-time code. One secret
/// is less to set than a name and a password.
fn rank(schemes: &[Scheme]) -> u8 {
    let of_one = |scheme: &Scheme| match &scheme.credential {
        Credential::Basic => 3,
        credential if credential.is_authorization() => 0,
        Credential::ApiKey(Place::Query, _) => 4,
        Credential::ApiKey(Place::Cookie, _) => 2,
        _ => 1,
    };
    schemes.iter().map(of_one).max().unwrap_or_default()
}

fn in_words(scheme: &Scheme) -> String {
    let how = match (&scheme.credential, &scheme.prefix) {
        (Credential::Bearer, _) => "as a bearer token".to_owned(),
        (Credential::Basic, _) => "by basic authentication".to_owned(),
        (Credential::ApiKey(Place::Query, name), _) => format!("in the query parameter `{name}`"),
        (Credential::ApiKey(place, name), None) => format!("in the {} `{name}`", place.as_str()),
        (Credential::ApiKey(_, name), Some(prefix)) => format!("in the header `{name}`, after the word `{prefix}`"),
    };
    format!("`{}` {how}", scheme.name)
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
                let mut block = json!({ "type": "api_key", "in": place.as_str(), "name": name, "key": secret("") });
                if let Some(prefix) = &scheme.prefix {
                    block["prefix"] = json!(prefix);
                }
                block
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
