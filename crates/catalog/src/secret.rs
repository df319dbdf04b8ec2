//! Where a secret comes from. Its value is never written in a settings file.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use reach_core::locked;
use secrecy::SecretString;

use crate::{Catalog, Fields, Key, Keys, ProjectFiles, Setting, Shape, document};

impl Shape {
    /// What [`Receptor::secret`](crate::Receptor::secret) reads.
    pub const SECRET: Self = Self::Titled {
        title: "secret",
        description: "Where a secret is: exactly one of these keys.",
        shape: &Self::Map(&SOURCE),
    };

    /// What [`Receptor::text_or_secret`](crate::Receptor::text_or_secret) reads.
    pub const TEXT_OR_SECRET: Self = Self::Either(&[Self::Text, Self::SECRET]);
}

const SOURCE: Keys = Keys::new(&[
    Key::new("env", Shape::Text, "The environment variable that holds it."),
    Key::new("file", Shape::Text, "The file that holds it, relative to the project."),
    Key::new("secret", Shape::Text, "Its name in `REACH_SECRET_<OWNER>_<NAME>`, or else in the encrypted store."),
])
.exactly_one_of(&["env", "file", "secret"]);

const FILE_LIMIT: usize = 1 << 20;

/// The owner of the secrets that the server settings in `reach.yaml` name.
pub const GATEWAY: &str = "gateway";

/// A secret's value, or a sentence that says how to supply it.
pub type Secret = Result<SecretString, String>;

/// The secrets in the encrypted store, each under its [`stored_name`].
pub type StoredSecrets = HashMap<String, SecretString>;

/// The name in the store of the secret `name` that belongs to `owner`.
pub fn stored_name(owner: &str, name: &str) -> String {
    format!("{owner}/{name}")
}

/// The environment variable that holds a receptor's `{secret: NAME}`.
pub fn secret_variable(receptor: &str, name: &str) -> String {
    let spelled = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' };
    format!("REACH_SECRET_{receptor}_{name}").chars().map(spelled).collect()
}

/// Reads the secrets of one project, and the small files that its settings name.
#[derive(Debug)]
pub(crate) struct Secrets<'a> {
    pub(crate) folder: &'a Path,
    stored: &'a StoredSecrets,
    /// Who uses each variable: `a` with `b_c` and `a_b` with `c` would otherwise share one.
    owners: RefCell<HashMap<String, String>>,
    /// Every file that the settings have named, so that a change to one is noticed.
    pub(crate) files: RefCell<Vec<PathBuf>>,
    /// What programs are kept away from. Each link that starts one shares this, and so sees what is named after it.
    pub(crate) project_files: Arc<Mutex<ProjectFiles>>,
    /// The stored name of each `{ secret: NAME }`.
    pub(crate) names: RefCell<BTreeSet<String>>,
}

impl<'a> Secrets<'a> {
    pub(crate) fn new(config: &'a Path, stored: &'a StoredSecrets) -> Self {
        Self {
            folder: Catalog::folder_of(config),
            stored,
            owners: RefCell::default(),
            files: RefCell::default(),
            project_files: Arc::new(Mutex::new(ProjectFiles::of(config))),
            names: RefCell::default(),
        }
    }

    /// The map in which a secret's source is named. What stands there instead is not quoted: it may be the secret.
    pub(crate) fn source<'s>(setting: Setting<'s>) -> Option<Fields<'s>> {
        if !setting.is_map() {
            return setting
                .error(format!("`{}` must name where the secret is, as in `{{ env: NAME }}`", setting.name()));
        }
        setting.fields()
    }

    /// The secret that `setting` names, on behalf of `owner`. It may be missing.
    pub(crate) fn optional(&self, setting: Setting<'_>, owner: &str) -> Option<Secret> {
        let source = Self::source(setting.with_shape(&Shape::SECRET))?;
        let secret = self.read(&source, owner);
        source.finish();
        secret
    }

    /// A secret that nothing can safely go on without.
    pub(crate) fn required(&self, setting: Setting<'_>, owner: &str) -> Option<SecretString> {
        self.optional(setting, owner)?.inspect_err(|why| setting.report(why)).ok()
    }

    /// The text of the file of certificates that `setting` names.
    pub(crate) fn certificates(&self, setting: Setting<'_>) -> Option<String> {
        locked(&self.project_files).certificates.insert(self.folder.join(setting.text()?));
        self.read_file(setting.text()?).inspect_err(|why| setting.report(why)).ok()
    }

    pub(crate) fn read(&self, source: &Fields<'_>, owner: &str) -> Option<Secret> {
        let found = match (source.get("env"), source.get("file"), source.get("secret")) {
            (Some(variable), None, None) => from_environment(variable.text()?),
            (None, Some(file), None) => {
                locked(&self.project_files).secrets.insert(self.folder.join(file.text()?));
                self.read_file(file.text()?)
            }
            (None, None, Some(name)) => return self.named(name, owner),
            _ => {
                return source
                    .owner()
                    .error(format!("`{}` needs exactly one of `env`, `file` and `secret`", source.owner().name()));
            }
        };
        Some(found.map(SecretString::from))
    }

    fn named(&self, setting: Setting<'_>, owner: &str) -> Option<Secret> {
        let name = setting.text()?;
        self.names.borrow_mut().insert(stored_name(owner, name));
        let variable = secret_variable(owner, name);
        let first = self.owners.borrow_mut().entry(variable.clone()).or_insert(owner.to_owned()).clone();
        if first != owner {
            return setting.error(format!("{variable} is already a secret of `{first}`; choose another name"));
        }
        if let Ok(value) = from_environment(&variable) {
            return Some(Ok(value.into()));
        }
        let stored = self.stored.get(&stored_name(owner, name)).cloned();
        let advice = || format!("neither `reach secret set {owner} {name}` has been run, nor is {variable} set");
        Some(stored.ok_or_else(advice))
    }

    fn read_file(&self, name: &str) -> Result<String, String> {
        let path = self.folder.join(name);
        let text =
            document::read_small(&path, FILE_LIMIT).map_err(|error| format!("the file {name} cannot be read: {error}"));
        self.files.borrow_mut().push(path);
        filled(&text?).ok_or_else(|| format!("the file {name} is empty"))
    }
}

fn from_environment(variable: &str) -> Result<String, String> {
    let value = std::env::var(variable).ok().and_then(|value| filled(&value));
    value.ok_or_else(|| format!("the environment variable {variable} is not set"))
}

/// `text` without the line break that editors and `echo` put after a value, unless it is blank.
fn filled(text: &str) -> Option<String> {
    if text.trim().is_empty() {
        return None;
    }
    Some(text.trim_end_matches(['\r', '\n']).to_owned())
}
