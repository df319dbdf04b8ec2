//! Tools, receptors and agents that an operator has stopped for now.

use jiff::Timestamp;
use reach_catalog::Tool;
use reach_core::{Advice, Call, Change, Code, FactKind, Facts, Failure, Message, Reason, StoreError};
use serde::{Deserialize, Serialize};

/// What can be paused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// One tool, by its `<receptor>__<operation>` name.
    Tool,
    /// All tools of one receptor.
    Receptor,
    /// All calls of one caller, or of `<issuer>/<user>` through whichever client.
    Agent,
}

impl std::fmt::Display for Subject {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// One pause.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pause {
    /// The kind of thing that is paused.
    pub subject: Subject,
    /// Its name.
    pub name: String,
    /// What callers are told.
    pub reason: Option<String>,
    /// When the pause began.
    pub since: Timestamp,
}

/// All pauses.
#[derive(Debug, Clone, Default)]
pub struct Pauses(pub Vec<Pause>);

/// Starts a pause.
pub async fn pause(store: &dyn Facts, pause: &Pause, by: &str) -> Result<(), StoreError> {
    let name = format!("{} {}", pause.subject, pause.name);
    let what = format!("{name} paused by {by}");
    store.change(Change::set(FactKind::Pause, &name, pause).recorded(what, pause.since)).await?;
    Ok(())
}

/// Ends a pause, and says whether there was one.
pub async fn resume(
    store: &dyn Facts,
    subject: Subject,
    name: &str,
    by: &str,
    now: Timestamp,
) -> Result<bool, StoreError> {
    let name = format!("{subject} {name}");
    let what = format!("{name} resumed by {by}");
    store.change(Change::remove(FactKind::Pause, name).recorded(what, now)).await
}

impl Pause {
    /// Whether it stops all calls of `tool`.
    pub fn stops(&self, tool: &Tool) -> bool {
        match self.subject {
            Subject::Tool => self.name == tool.canonical_name,
            Subject::Receptor => self.name == tool.receptor,
            Subject::Agent => false,
        }
    }

    /// Whether it stops the caller of `call`, or the user whose token that caller has shown.
    fn stops_caller_of(&self, call: &Call) -> bool {
        let issuer = call.caller.split_once('/').map(|(issuer, _)| issuer);
        let token_user = issuer.zip(call.context.user.as_deref());
        let is_named = self.name == call.caller || (token_user.is_some() && self.name.split_once('/') == token_user);
        self.subject == Subject::Agent && is_named
    }
}

impl Pauses {
    /// Those in the store.
    pub async fn read(store: &dyn Facts) -> Result<Self, StoreError> {
        store.facts(FactKind::Pause).await?.iter().map(|fact| fact.read()).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn check(&self, tool: &Tool, call: &Call) -> Result<(), Failure> {
        let Some(pause) = self.0.iter().find(|pause| pause.stops(tool) || pause.stops_caller_of(call)) else {
            return Ok(());
        };
        let reason = Reason(pause.reason.clone());
        let message = match pause.subject {
            Subject::Tool => Message::ToolPaused { reason },
            Subject::Receptor => Message::ReceptorPaused { reason },
            Subject::Agent => Message::AgentPaused { reason },
        };
        Err(Failure::new(Code::Disabled, message, Advice::TellUserNotNow.after_nothing_sent()))
    }
}
