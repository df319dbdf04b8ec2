//! An operation as agents see it, with all that the pipeline needs to run it.

use std::sync::OnceLock;
use std::time::Duration;

use reach_arguments::{Contract, Validator};
use reach_core::{Link, Schema, json};
use serde_json::json;

use crate::{Projection, Safeguards};

/// One enabled operation.
pub struct Tool {
    /// The name under which it is offered.
    pub name: String,
    /// `<receptor>__<operation>`, which differs from `name` only under `expose_as`.
    pub canonical_name: String,
    /// The system that it belongs to.
    pub receptor: String,
    /// What a model reads in order to choose it.
    pub description: String,
    /// Whether a person must agree first.
    pub level: Level,
    /// Whether a call may change something.
    pub write: bool,
    /// Whether a call is safe to send again.
    pub idempotent: bool,
    /// How long one attempt may take.
    pub timeout: Duration,
    /// The rest of its policy.
    pub safeguards: Safeguards,
    /// What it accepts.
    pub contract: Contract,
    /// Which parts of a reply make up the result.
    pub projection: Option<Projection>,
    /// What the result is expected to look like.
    pub returns: Option<Returns>,
    /// What sends its calls.
    pub link: Box<dyn Link>,
    pub(crate) version: OnceLock<String>,
}

/// How much trust a call needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    /// It changes nothing.
    Read,
    /// It runs at once.
    Execute,
    /// It waits for a person.
    RequireConfirm,
}

impl Level {
    /// Every level, by its name in the settings.
    pub const NAMED: [(&str, Self); 3] = [Self::Read.named(), Self::Execute.named(), Self::RequireConfirm.named()];

    /// The name in the settings.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Execute => "execute",
            Self::RequireConfirm => "require-confirm",
        }
    }

    const fn named(self) -> (&'static str, Self) {
        (self.as_str(), self)
    }
}

/// The schema of a tool's result.
#[derive(Debug)]
pub struct Returns {
    /// The schema.
    pub schema: Schema,
    /// The same, compiled.
    pub validator: Validator,
    /// Whether MCP clients are given it as `outputSchema`.
    pub published: bool,
}

impl Tool {
    /// A digest of what an approval relies on: the schema, the level and the destination.
    pub fn version(&self) -> &str {
        self.version.get_or_init(|| {
            let facts = json!([self.contract.checked().full(), self.level.as_str(), self.link.destination()]);
            json::digest(facts)[..16].to_owned()
        })
    }
}
