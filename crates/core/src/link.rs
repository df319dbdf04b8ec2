//! The seam between the pipeline and the code that speaks a receptor's protocol.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Map, Value};

use crate::Failure;

/// A call's arguments, by name.
pub type Arguments = Map<String, Value>;

/// Sends the calls of one operation.
#[async_trait]
pub trait Link: Send + Sync {
    /// Where calls go. An approval does not survive a change to it.
    fn destination(&self) -> String;

    /// Whether this process has what it needs to send, such as the secret.
    fn ready(&self) -> Result<(), Failure>;

    /// Finds values that fit the schema but that the protocol cannot carry safely.
    fn check(&self, arguments: &Arguments) -> Vec<Unsendable>;

    /// Exactly what [`Link::send`] would send, with credentials masked.
    fn preview(&self, arguments: &Arguments) -> Value;

    /// Sends the call, once.
    async fn send(&self, permit: &Permit, bounds: Bounds) -> Result<Reply, LinkError>;
}

/// Proof that policy let a call through, with the arguments that it saw.
#[derive(Debug)]
pub struct Permit {
    call_id: String,
    arguments: Arguments,
}

impl Permit {
    /// For the policy crate alone; `clippy.toml` forbids it everywhere else.
    pub fn grant(call_id: String, arguments: Arguments) -> Self {
        Self { call_id, arguments }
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
    /// From the start of connecting to the reply's last byte.
    pub timeout: Duration,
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

/// How far a failed request got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    /// No byte of it left.
    NeverSent,
    /// The upstream said that it did not act.
    Refused,
    /// It may have taken effect.
    MayHaveRun,
}
