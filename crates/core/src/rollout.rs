//! Who gets which version of a tool. Its JSON form is part of the store's format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// How far a version has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Nobody gets it; it is compared with the live version.
    #[default]
    Shadow,
    /// The named users get it.
    Users,
    /// They do, and a share of all others.
    Percent,
    /// Everyone does.
    Everyone,
    /// Nobody does any more.
    RolledBack,
}

/// One version of one tool, on its way to everyone.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Rollout {
    /// The tool's canonical name.
    pub tool: String,
    /// The version's label.
    pub version: String,
    /// How far it has come.
    pub stage: Stage,
    /// The label of what all others get, unless that is the base.
    pub live: Option<String>,
    /// The named users.
    pub users: Vec<String>,
    /// The share, from 0 to 100.
    pub percent: Option<f64>,
    /// It is rolled back when more than this fraction of `window` calls have failed.
    pub max_error_rate: Option<f64>,
    /// How many of its latest calls are looked at.
    pub window: u32,
    /// When it came to this stage.
    pub since: Timestamp,
    /// Why the gateway rolled it back by itself.
    pub reason: Option<String>,
}

impl Rollout {
    /// Its stage, in words.
    pub fn audience(&self) -> String {
        let users = self.users.join(", ");
        let percent = self.percent.unwrap_or(0.0);
        match self.stage {
            Stage::Shadow => "shadow".to_owned(),
            Stage::Users => format!("users {users}"),
            Stage::Percent if users.is_empty() => format!("{percent}% of users"),
            Stage::Percent => format!("{percent}% of users, and {users}"),
            Stage::Everyone => "everyone".to_owned(),
            Stage::RolledBack => "rolled back".to_owned(),
        }
    }

    /// Whether `user` gets the version. Their place depends on nothing else of the tool, so a receptor's tools move together.
    pub fn includes(&self, receptor: &str, user: &str) -> bool {
        let place = || {
            let digest = Sha256::digest(crate::json::compact(&[receptor, &self.version, user]));
            f64::from(u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]])) / (f64::from(u32::MAX) + 1.0)
        };
        let is_named = || self.users.iter().any(|named| named == user);
        match self.stage {
            Stage::Shadow | Stage::RolledBack => false,
            Stage::Users => is_named(),
            Stage::Percent => is_named() || place() * 100.0 < self.percent.unwrap_or(0.0),
            Stage::Everyone => true,
        }
    }
}
