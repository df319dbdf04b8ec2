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
    /// The word that its description puts before a key, as in `Authorization: token KEY`.
    pub prefix: Option<String>,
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

impl Credential {
    /// Whether it is sent in the header `Authorization`.
    pub fn is_authorization(&self) -> bool {
        match self {
            Self::Bearer | Self::Basic => true,
            Self::ApiKey(place, name) => *place == Place::Header && name.eq_ignore_ascii_case("authorization"),
        }
    }
}

/// Every scheme of the document that can be sent.
pub(crate) fn schemes(document: Document<'_>) -> Vec<Scheme> {
    let declared = document.section("/components/securitySchemes").chain(document.section("/securityDefinitions"));
    declared
        .filter_map(|(name, scheme)| {
            let scheme = document.resolve(scheme).ok()?;
            let credential = credential(scheme)?;
            let takes_prefix = matches!(credential, Credential::ApiKey(..)) && credential.is_authorization();
            let prefix = scheme["description"].as_str().filter(|_| takes_prefix).and_then(prefix_in);
            Some(Scheme { name: name.clone(), credential, prefix })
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

/// OpenAPI has no field for the word before a key, so documents give it in prose: as a quoted prefix, or before a placeholder.
fn prefix_in(description: &str) -> Option<String> {
    const QUOTES: [char; 3] = ['"', '\'', '`'];
    const USUAL: [&str; 6] = ["bearer", "token", "apikey", "api-key", "key", "ssws"];
    let lowercase = description.to_lowercase();
    let speaks_of_prefix = ["prefix", "prepend", "preced", "followed by"].iter().any(|word| lowercase.contains(word));
    let words: Vec<&str> = description.split_whitespace().collect();
    for (index, written) in words.iter().enumerate() {
        let word = written.trim_matches(|c: char| !c.is_ascii_alphanumeric());
        if !USUAL.contains(&word.to_lowercase().as_str()) {
            continue;
        }
        let is_quoted = written.starts_with(QUOTES);
        let follows_header = index > 0 && words[index - 1].ends_with("Authorization:");
        let leads_placeholder = words.get(index + 1).is_some_and(|next| next.starts_with(['<', '{', '$']));
        // "Your API key <a href=...>" names no prefix.
        let is_form = leads_placeholder && (is_quoted || index == 0 || words[index - 1].ends_with(':'));
        if (is_quoted && speaks_of_prefix) || follows_header || is_form {
            return Some(word.to_owned());
        }
    }
    lowercase.contains("bearer").then(|| "Bearer".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_word_before_a_key_is_read_from_the_description() {
        let cases = [
            (r#"API tokens must be prepended with "token" followed by a space."#, Some("token")),
            (r#"Token-based authentication with required prefix "Token""#, Some("Token")),
            (r#"JWT Authorization header. Example: "Authorization: Bearer {token}""#, Some("Bearer")),
            ("Send `ApiKey <your key>`.", Some("ApiKey")),
            ("Format: SSWS {API Token}", Some("SSWS")),
            ("A bearer token.", Some("Bearer")),
            ("Your API key <a href='/keys'>from here</a>.", None),
            ("The token of your account.", None),
            ("", None),
        ];
        for (description, expected) in cases {
            assert_eq!(prefix_in(description).as_deref(), expected, "{description}");
        }
    }
}
