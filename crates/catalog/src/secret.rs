//! Where a secret comes from. Its value is never written in a settings file.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;

use secrecy::SecretString;

use crate::{Fields, Setting, document};

const FILE_LIMIT: usize = 1 << 20;

/// A secret's value, or a sentence that says how to supply it.
pub type Secret = Result<SecretString, String>;

/// The environment variable that holds a receptor's `{secret: NAME}`.
pub fn secret_variable(receptor: &str, name: &str) -> String {
    let spelled = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' };
    format!("REACH_SECRET_{receptor}_{name}").chars().map(spelled).collect()
}

/// Reads the secrets of one project.
#[derive(Debug)]
pub(crate) struct Secrets<'a> {
    folder: &'a Path,
    /// Who uses each variable: `a` with `b_c` and `a_b` with `c` would otherwise share one.
    owners: RefCell<HashMap<String, String>>,
}

impl<'a> Secrets<'a> {
    pub(crate) fn new(folder: &'a Path) -> Self {
        Self { folder, owners: RefCell::default() }
    }

    /// The map in which a secret's source is named. What stands there instead is not quoted: it may be the secret.
    pub(crate) fn source<'s>(setting: Setting<'s>) -> Option<Fields<'s>> {
        match setting.is_map() {
            true => setting.fields(),
            false => {
                setting.error(format!("`{}` must name where the secret is, as in `{{ env: NAME }}`", setting.name()))
            }
        }
    }

    /// The secret that `source` names, on behalf of the receptor or caller `owner`.
    pub(crate) fn read(&self, source: &Fields<'_>, owner: &str) -> Option<Secret> {
        let found = match (source.get("env"), source.get("file"), source.get("secret")) {
            (Some(variable), None, None) => from_environment(variable.text()?),
            (None, Some(file), None) => self.file(file.text()?),
            (None, None, Some(name)) => {
                let variable = secret_variable(owner, name.text()?);
                let first = self.owners.borrow_mut().entry(variable.clone()).or_insert(owner.to_owned()).clone();
                if first != owner {
                    return name.error(format!("{variable} is already a secret of `{first}`; choose another name"));
                }
                from_environment(&variable)
            }
            _ => {
                return source
                    .owner()
                    .error(format!("`{}` needs exactly one of `env`, `file` and `secret`", source.owner().name()));
            }
        };
        Some(found.map(SecretString::from))
    }

    fn file(&self, path: &str) -> Result<String, String> {
        let text = document::read(&self.folder.join(path), FILE_LIMIT);
        let text = text.map_err(|error| format!("the file {path} cannot be read: {error}"))?;
        filled(&text).ok_or_else(|| format!("the file {path} is empty"))
    }
}

fn from_environment(variable: &str) -> Result<String, String> {
    let value = std::env::var(variable).ok().and_then(|value| filled(&value));
    value.ok_or_else(|| format!("the environment variable {variable} is not set"))
}

/// Editors and `echo` end a value with a line break that is no part of it.
fn filled(text: &str) -> Option<String> {
    Some(text.trim_end_matches(['\r', '\n']).to_owned()).filter(|text| !text.trim().is_empty())
}
