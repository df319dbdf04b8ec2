//! The credentials that an operation asks for.

use serde_json::Value;

use crate::Place;
use crate::api::Found;
use crate::document::{Document, items, members};

/// One of a document's security schemes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Scheme {
    /// Its name in the document.
    pub name: String,
    /// What is sent for it.
    pub credential: Credential,
}

/// A kind of credential.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Credential {
    /// A token, whether it is issued by hand or through OAuth.
    Bearer,
    /// A user name and a password.
    Basic,
    /// A key, with where it goes and its name there.
    ApiKey(Place, String),
}

/// Every scheme of the document that can be sent.
pub(crate) fn schemes(document: Document<'_>) -> Vec<Scheme> {
    let declared = document.section("/components/securitySchemes").chain(document.section("/securityDefinitions"));
    declared
        .filter_map(|(name, scheme)| {
            Some(Scheme { name: name.clone(), credential: credential(document.resolve(scheme).ok()?)? })
        })
        .collect()
}

/// Each set of schemes that would satisfy the operation, or the names of those that it asks for in vain.
pub(crate) fn alternatives(
    found: &Found<'_>,
    document: Document<'_>,
    schemes: &[Scheme],
) -> Result<Vec<Vec<Scheme>>, String> {
    let requirements: Vec<&Value> =
        items(found.operation.get("security").unwrap_or(&document.root["security"])).collect();
    let named = |name: &String| schemes.iter().find(|scheme| scheme.name == *name).cloned();
    let met: Vec<Vec<Scheme>> = requirements
        .iter()
        .filter_map(|requirement| members(requirement).map(|(name, _)| named(name)).collect())
        .collect();
    if met.is_empty() && !requirements.is_empty() {
        let names: Vec<String> =
            requirements.into_iter().flat_map(members).map(|(name, _)| format!("`{name}`")).collect();
        return Err(names.join(", "));
    }
    Ok(met.into_iter().filter(|together| !together.is_empty()).collect())
}

fn credential(scheme: &Value) -> Option<Credential> {
    let lowercase = |key: &str| scheme[key].as_str().unwrap_or_default().to_lowercase();
    match (lowercase("type").as_str(), lowercase("scheme").as_str()) {
        ("http", "bearer") | ("oauth2" | "openidconnect", _) => Some(Credential::Bearer),
        ("http", "basic") | ("basic", _) => Some(Credential::Basic),
        ("apikey", _) => {
            let place = scheme["in"].as_str().and_then(Place::parse).filter(|place| *place != Place::Path)?;
            let name = scheme["name"]
                .as_str()
                .filter(|name| place == Place::Query || http::HeaderName::try_from(*name).is_ok())?;
            Some(Credential::ApiKey(place, name.to_owned()))
        }
        _ => None,
    }
}
