//! A call as the gateway keeps it. Its JSON form is part of the store's format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Code, Context, Failure, FieldNames, Question, Repair, State, Status};

/// One request, and all that has become of it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Call {
    /// Unguessable, and ordered by time of arrival.
    pub id: String,
    /// The caller's trace, or a new one.
    pub trace_id: String,
    /// The tool that was asked for.
    pub tool: String,
    /// A digest of the tool's contract and destination, once the tool is found.
    pub tool_version: Option<String>,
    /// The authenticated caller's name.
    pub caller: String,
    /// The names of all its roles.
    pub roles: Vec<String>,
    /// The call whose rules needed this read, if the gateway made it.
    pub lookup_for: Option<String>,
    /// The fields that are masked in the audit log.
    pub sensitive: FieldNames,
    /// The context, with the user as verified.
    pub context: Context,
    /// Whether the call may change something.
    pub write: bool,
    /// What makes two writes the same, private to the caller and the user.
    pub key: Option<String>,
    /// When the request arrived.
    pub received_at: Timestamp,
    /// The final arguments; those that were sent, if they never became final.
    pub arguments: Value,
    /// The arguments as they were sent, where they differ.
    pub requested_arguments: Option<Value>,
    /// How the one became the other.
    pub repairs: Vec<Repair>,
    /// Set if the call had to wait for a person.
    pub hold: Option<Hold>,
    /// The rule that decided what became of the call, if one did.
    pub rule: Option<String>,
    /// The answers that people gave, in order.
    pub decisions: Vec<Decision>,
    /// Counts the changes to a held call, so that of two racing ones only the first is stored.
    pub revision: u32,
    /// How far the call has come.
    pub progress: Progress,
}

/// How far a call has come.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// It waits for a person.
    Held,
    /// A process is working on it.
    #[default]
    Running,
    /// It is over.
    Ended(Box<Outcome>),
}

/// How a call ended.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// Time spent working on the call.
    pub cost_ms: u64,
    /// The whole reply.
    pub data: Value,
    /// Set when `data` is the base64 form of bytes of this type.
    pub media_type: Option<String>,
    /// Something that a reader of `data` should know.
    pub note: Option<String>,
    /// Why it did not succeed.
    pub error: Option<Failure>,
    /// What was needed.
    pub questions: Vec<Question>,
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        Self { error: Some(failure), ..Self::default() }
    }
}

/// What an approval binds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hold {
    /// Who wants to do what, in a sentence.
    pub summary: String,
    /// Exactly what will be sent, with credentials masked.
    pub request: Value,
    /// When the call lapses.
    pub expires_at: Timestamp,
    /// Who must agree, in order.
    pub steps: Vec<Step>,
    /// Set if the user's own answer is enough, and the caller may pass it on.
    pub confirm_token: Option<String>,
}

/// One step of an approval.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// The role that the people must have; without one, any approver will do.
    pub role: Option<String>,
    /// How many of them must agree.
    pub quorum: usize,
}

impl Step {
    /// One person who may approve the tool.
    pub const ANY_APPROVER: Self = Self { role: None, quorum: 1 };
}

/// A person's answer to a held call.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Decision {
    /// Yes or no.
    pub verdict: Verdict,
    /// The person's name.
    pub by: String,
    /// The names of their roles.
    pub roles: Vec<String>,
    /// The agent that passed the answer on, if it is the user's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relayed_by: Option<String>,
    /// When they answered.
    pub at: Timestamp,
    /// Why, in their words.
    pub reason: Option<String>,
}

/// Yes or no.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The call may run.
    Approved,
    /// It may not.
    Rejected,
}

impl Call {
    /// How the call ended, if it has.
    pub fn outcome(&self) -> Option<&Outcome> {
        match &self.progress {
            Progress::Ended(outcome) => Some(outcome),
            Progress::Held | Progress::Running => None,
        }
    }

    /// Why the call did not succeed, if it has ended so.
    pub fn error(&self) -> Option<&Failure> {
        self.outcome()?.error.as_ref()
    }

    /// Where the call stands, as callers see it.
    pub fn status(&self) -> Status {
        match (self.outcome(), self.error()) {
            (None, _) => Status::Pending,
            (Some(_), None) => Status::Success,
            (Some(_), Some(failure)) => failure.code.status(),
        }
    }

    /// Where the call stands, as the store sees it.
    pub fn state(&self) -> State {
        match &self.progress {
            Progress::Held => State::Held,
            Progress::Running => State::Running,
            Progress::Ended(_) if self.error().is_some_and(|e| e.code == Code::OutcomeUnknown) => State::InDoubt,
            Progress::Ended(_) => State::Ended,
        }
    }
}
