//! What a protocol is shown of a receptor file, and what it gives back for each operation.

mod compiler;
mod form;
mod operation;
mod passwords;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use reach_core::{Link, Schema, locked};
use reach_outbound::Network;

use serde_json::json;

use crate::chains::Chains;
use crate::saved_plans::SavedPlans;
use crate::secret::Secrets;
use crate::{Fields, GATEWAY, Key, Keys, Limits, ProjectFiles, Secret, Setting, Shape, connections};

pub(crate) use compiler::{Compiler, check_tool_name};
pub use form::{Form, SharedKeys};

/// The keys with which every receptor file begins.
pub(crate) const HEAD: Keys =
    Keys::new(&[Key::new("id", ID, "The receptor's name, with which each tool's name begins.").required(), TYPE]);

const ID: Shape = Shape::Refined(
    &Shape::Pattern("^[A-Za-z](_?[A-Za-z0-9-])*$"),
    || json!({ "maxLength": 40, "not": { "const": GATEWAY } }),
);

/// Its words are the names of the types that the gateway is built with.
pub(crate) const TYPE: Key =
    Key::new("type", Shape::Text, "The protocol, which decides what other keys there are.").required();

pub(crate) const OPERATIONS: Key =
    Key::new("operations", Shape::List(&Shape::Map(&operation::KEYS)), "What the receptor can do.");

/// The keys that are read of every receptor file. A type refuses those that would have no effect on it.
pub(crate) const FILE: Shape = Shape::Map(&Keys::new(&[OPERATIONS, Key::NETWORK]).including(&[
    &HEAD,
    &operation::RECEPTOR.keys,
    &operation::POLICY.keys,
    &operation::SENDING.keys,
]));

impl Key {
    /// The key that [`Receptor::network`] is read from. A type lists it if the gateway makes its connections.
    pub const NETWORK: Self = Self::new(
        "network",
        connections::NETWORK,
        "How connections to the upstream are made, beyond what `reach.yaml` says.",
    );
}

/// One value of a receptor's `type`.
pub trait ReceptorType {
    /// That value.
    fn name(&self) -> &'static str;

    /// The type's own keys. They are all that [`define`](Self::define) can ask for, and make its part of the schema.
    /// A type without any form is left out of the schema.
    fn forms(&self) -> &'static [Form] {
        &[Form::PLAIN]
    }

    /// Reads the type's own keys, and defines each listed operation; or, if there is no list, all that it finds.
    fn define(&self, receptor: &Receptor<'_>) -> Vec<Definition>;
}

/// `types`, and the type of saved plans, which every gateway has.
pub(crate) fn with_plans<'t>(types: &[&'t dyn ReceptorType]) -> Vec<&'t dyn ReceptorType> {
    [types, &[&SavedPlans]].concat()
}

/// A receptor file that is being read.
#[derive(Debug)]
pub struct Receptor<'a> {
    /// Its id.
    pub id: &'a str,
    /// Its keys.
    pub fields: &'a Fields<'a>,
    /// Its `operations`, if it has that key.
    pub operations: Option<Vec<Operation<'a>>>,
    /// How connections to its upstream are made.
    pub network: Network,
    /// The project's limits.
    pub limits: Limits,
    folder: &'a Path,
    secrets: &'a Secrets<'a>,
    roles: &'a Chains,
}

/// One item of a receptor's `operations`.
#[derive(Debug)]
pub struct Operation<'a> {
    /// Its id.
    pub id: &'a str,
    /// Its keys.
    pub fields: Fields<'a>,
    /// Whether it becomes a tool.
    pub enabled: bool,
}

/// What a protocol knows of an operation. The keys that all types share are applied on top.
pub struct Definition {
    /// The operation's id.
    pub id: String,
    /// Used unless the operator wrote one.
    pub description: String,
    /// Whether the protocol says that it changes nothing.
    pub reads: bool,
    /// Its arguments.
    pub schema: Schema,
    /// Whether that schema is the upstream's own.
    pub imported: bool,
    /// Arguments that are offered under a safe name: the upstream's name, and that one.
    pub renames: Vec<(String, String)>,
    /// The upstream's own schema of its reply.
    pub returns: Option<Schema>,
    /// The upstream's own labels for it.
    pub tags: Vec<String>,
    /// What sends its calls.
    pub link: Box<dyn Link>,
}

impl Receptor<'_> {
    /// A value that is written out, or named as a secret.
    pub fn text_or_secret(&self, setting: Setting<'_>) -> Option<Secret> {
        if setting.is_map() { self.secret(setting) } else { Some(Ok(setting.text()?.into())) }
    }

    /// The secret that `setting` names. One that is missing is a warning, and fails only the calls that need it.
    pub fn secret(&self, setting: Setting<'_>) -> Option<Secret> {
        self.secrets.optional(setting, self.id)
    }

    /// The path of a file that the receptor names. A change to that file counts as one to the settings.
    pub fn path(&self, name: &str) -> PathBuf {
        let path = self.folder.join(name);
        self.secrets.files.borrow_mut().push(path.clone());
        locked(&self.secrets.project_files).receptors.insert(path.clone());
        path
    }

    /// The project folder.
    pub fn project(&self) -> &Path {
        self.secrets.folder
    }

    /// What programs are kept away from. More are added until the whole project has been read.
    pub fn project_files(&self) -> Arc<Mutex<ProjectFiles>> {
        self.secrets.project_files.clone()
    }

    /// Reports it if the key of `entry` is the name of no role.
    pub fn check_role(&self, entry: Setting<'_>) {
        self.roles.check_role(entry);
    }

    /// Whether any operation asks for the schema of its reply to be published.
    pub fn publishes_returns(&self) -> bool {
        let operations = self.operations.iter().flatten().map(|operation| &operation.fields);
        operations.chain([self.fields]).any(|fields| fields.boolean("publish_returns") == Some(true))
    }
}
