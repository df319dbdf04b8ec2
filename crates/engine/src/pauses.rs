//! Tools, receptors and agents that an operator has stopped for now.

use jiff::Timestamp;
use reach_catalog::Tool;
use reach_core::{Call, Change, Code, FactKind, Failure, Store, StoreError};
use serde::{Deserialize, Serialize};

use crate::Engine;
use crate::ledger::unrecorded;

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
#[derive(Debug)]
pub struct Pauses(pub Vec<Pause>);

/// Starts a pause.
pub async fn pause(store: &dyn Store, pause: &Pause, by: &str) -> Result<(), StoreError> {
    let name = format!("{} {}", pause.subject, pause.name);
    store
        .change(Change::set(FactKind::Pause, &name, pause).recorded(format!("{name} paused by {by}"), pause.since))
        .await
        .map(drop)
}

/// Ends a pause, and says whether there was one.
pub async fn resume(
    store: &dyn Store,
    subject: Subject,
    name: &str,
    by: &str,
    now: Timestamp,
) -> Result<bool, StoreError> {
    store
        .change(
            Change::remove(FactKind::Pause, format!("{subject} {name}"))
                .recorded(format!("{subject} {name} resumed by {by}"), now),
        )
        .await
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
}

impl Pauses {
    /// Those in the store.
    pub async fn read(store: &dyn Store) -> Result<Self, StoreError> {
        store.facts(FactKind::Pause).await?.iter().map(|fact| fact.read()).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn check(&self, tool: &Tool, call: &Call) -> Result<(), Failure> {
        let token_user = call.caller.split_once('/').map(|(issuer, _)| issuer).zip(call.context.user.as_deref());
        let applies = |pause: &&Pause| match pause.subject {
            Subject::Tool | Subject::Receptor => pause.stops(tool),
            Subject::Agent => {
                pause.name == call.caller || pause.name.split_once('/').is_some_and(|named| Some(named) == token_user)
            }
        };
        let Some(Pause { subject, reason, .. }) = self.0.iter().find(applies) else { return Ok(()) };
        let reason = reason.as_ref().map_or_else(|| ".".to_owned(), |reason| format!(": {reason}"));
        Err(Failure::new(
            Code::Disabled,
            format!("An operator has paused this {subject}{reason}"),
            "Nothing was sent. Tell the user that this cannot be done for now.",
        ))
    }
}

impl Engine {
    pub(crate) async fn check_pauses(&self, tool: &Tool, call: &Call) -> Result<(), Failure> {
        self.controls().await.map_err(|error| unrecorded(&error))?.pauses.check(tool, call)
    }
}
