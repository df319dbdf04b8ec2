//! The seam between the pipeline and the code that speaks a receptor's protocol.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Clock, Failure, Store};

/// A call's arguments, by name.
pub type Arguments = Map<String, Value>;

/// Sends the calls of one operation.
#[async_trait]
pub trait Link: Send + Sync {
    /// Where calls go. An approval does not survive a change to it.
    fn destination(&self) -> String;

    /// Whether this process has what it needs to send, such as the secret.
    async fn ready(&self, principal: &Principal, services: &Services) -> Result<(), Failure>;

    /// Finds values that fit the schema but that the protocol cannot carry safely.
    fn check(&self, arguments: &Arguments) -> Vec<Unsendable>;

    /// Exactly what [`Link::send`] would send, with credentials masked.
    fn preview(&self, arguments: &Arguments, principal: &Principal) -> Value;

    /// What the call changes, if the protocol says.
    fn resource(&self, arguments: &Arguments) -> Option<String>;

    /// Sends the call, once.
    async fn send(&self, permit: &Permit, bounds: Bounds, services: &Services) -> Result<Reply, LinkError>;

    /// Connects a user's account, with the `code` that they brought back for a ticket which this link issued.
    async fn connect(&self, ticket: &Ticket, code: &str, services: &Services) -> Result<(), Failure>;
}

/// On whose behalf a call is sent, which decides the credential that goes with it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Principal {
    /// The tool that is called.
    pub tool: String,
    /// The caller's name.
    pub caller: String,
    /// All its roles.
    pub roles: Vec<String>,
    /// The verified user.
    pub user: Option<String>,
}

/// What a link needs in order to keep tokens.
#[derive(Clone)]
pub struct Services {
    /// Where they are kept.
    pub store: Arc<dyn Store>,
    /// Tells when they have expired.
    pub clock: Arc<dyn Clock>,
    /// The gateway's own URL, to which a provider sends a user back.
    pub url: String,
}

/// An invitation to one user to connect their account. It is stored under an unguessable name.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ticket {
    /// Whose call needed the account.
    pub principal: Principal,
    /// The provider's page at which the user signs in.
    pub authorize_url: String,
    /// The PKCE verifier.
    pub verifier: String,
    /// The name of the stored token that it leads to.
    pub token: String,
    /// When it lapses.
    pub expires_at: jiff::Timestamp,
}

/// Proof that policy let a call through, with the arguments that it saw.
#[derive(Debug)]
pub struct Permit {
    call_id: String,
    principal: Principal,
    arguments: Arguments,
}

impl Permit {
    /// For the policy crate alone; `clippy.toml` forbids it everywhere else.
    pub fn grant(call_id: String, principal: Principal, arguments: Arguments) -> Self {
        Self { call_id, principal, arguments }
    }

    /// On whose behalf it is sent.
    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    /// The permitted call.
    pub fn call_id(&self) -> &str {
        &self.call_id
    }

    /// Its final arguments.
    pub fn arguments(&self) -> &Arguments {
        &self.arguments
    }
}

/// What one attempt may cost.
#[derive(Debug, Clone, Copy)]
pub struct Bounds {
    /// The operation's time-out, from the start of connecting to the reply's last byte.
    pub timeout: Duration,
    /// The time that this attempt has, which is less if the call's deadline is near.
    pub allowed: Duration,
    /// The reply's size after decompression.
    pub reply_bytes: usize,
}

/// What an upstream answered.
#[derive(Debug, Clone, Default)]
pub struct Reply {
    /// JSON, text, or bytes in base64.
    pub data: Value,
    /// The type of those bytes, if `data` holds bytes.
    pub media_type: Option<String>,
}

/// A value that a link refuses to send.
#[derive(Debug, Clone, PartialEq)]
pub struct Unsendable {
    /// The argument that holds it.
    pub argument: String,
    /// What is wrong with it.
    pub problem: String,
    /// What would do instead.
    pub accepts: String,
}

/// A failed attempt, and whether the upstream may have acted on it.
#[derive(Debug, Clone)]
pub struct LinkError {
    /// What went wrong, as it would be told for a read.
    pub failure: Failure,
    /// How far the request got.
    pub delivery: Delivery,
}

impl LinkError {
    /// A failure before any byte left.
    pub fn never_sent(failure: Failure) -> Self {
        Self { failure, delivery: Delivery::NeverSent }
    }
}

/// How far a failed request got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    /// No byte of it left.
    NeverSent,
    /// The upstream said that it did not act.
    Refused,
    /// It said so because the thing that was named does not exist.
    Absent,
    /// It may have taken effect.
    MayHaveRun,
}
