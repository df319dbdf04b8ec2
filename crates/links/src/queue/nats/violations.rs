//! Ties the errors that a NATS server sends on a connection to the requests that wait on it.
//!
//! The server drops a message that its permissions forbid, and says so in an error that names only the subject.
//! So a request counts as refused only once there is such an error for every request that waits on that subject.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use async_nats::ServerError;
use reach_core::locked;
use serde_json::Value;
use tokio::sync::watch;

use crate::fault::Fault;

const PUBLISH: &str = "Permissions Violation for Publish to ";
const SUBSCRIPTION: &str = "Permissions Violation for Subscription to ";

/// How long a request without an inbox waits to hear whether its message is forbidden too.
const GRACE: Duration = Duration::from_millis(500);

/// Why no reply will come, in the server's words.
pub(super) enum Violation {
    /// The message was dropped.
    Publish(String),
    /// Replies may not be received. That proves nothing about the message.
    Inbox(String),
}

#[derive(Default)]
pub(super) struct Violations {
    /// The requests whose fate is open, by subject.
    waiting: Mutex<HashMap<String, Waiting>>,
    lost_inbox: watch::Sender<Option<String>>,
    /// The latest error of any other kind. Most are followed by the end of the connection.
    last_error: Mutex<Option<String>>,
}

#[derive(Default)]
struct Waiting {
    requests: usize,
    refusals: usize,
    words: String,
    /// Gets the words once all of these requests are known to be refused.
    verdict: watch::Sender<Option<String>>,
}

/// One request's place among those that wait.
struct Ticket<'a> {
    violations: &'a Violations,
    subject: &'a str,
    verdict: watch::Receiver<Option<String>>,
    is_answered: bool,
}

impl Violations {
    pub(super) fn record(&self, error: &ServerError) {
        let words = if let ServerError::Other(words) = error { words.clone() } else { error.to_string() };
        if let Some(quoted_subject) = words.strip_prefix(PUBLISH) {
            self.count_refusal(quoted_subject, &words);
        } else if words.starts_with(SUBSCRIPTION) {
            self.lost_inbox.send_replace(Some(words));
        } else {
            *locked(&self.last_error) = Some(words);
        }
    }

    pub(super) fn has_lost_inbox(&self) -> bool {
        self.lost_inbox.borrow().is_some()
    }

    pub(super) fn last_error(&self) -> Option<String> {
        locked(&self.last_error).clone()
    }

    /// Runs `request`, which sends one message to `subject` and waits for its reply, until that cannot come any more.
    pub(super) async fn watch<T>(&self, subject: &str, request: impl Future<Output = T>) -> Result<T, Violation> {
        let mut ticket = self.enter(subject);
        let reply = tokio::select! {
            biased;
            reply = request => reply,
            Some(words) = ticket.refusal() => return Err(Violation::Publish(words)),
            Some(words) = self.inbox_refusal() => return Err(Violation::Inbox(words)),
        };
        ticket.is_answered = true;
        Ok(reply)
    }

    fn enter<'a>(&'a self, subject: &'a str) -> Ticket<'a> {
        let mut subjects = locked(&self.waiting);
        let waiting = subjects.entry(subject.to_owned()).or_default();
        waiting.requests += 1;
        Ticket { violations: self, subject, verdict: waiting.verdict.subscribe(), is_answered: false }
    }

    fn count_refusal(&self, quoted_subject: &str, words: &str) {
        // The server escapes a subject much as JSON does.
        let Ok(Value::String(subject)) = reach_core::json::parse(quoted_subject) else { return };
        let mut subjects = locked(&self.waiting);
        let Some(waiting) = subjects.get_mut(&subject) else { return };
        waiting.refusals += 1;
        waiting.words = words.to_owned();
        settle(&mut subjects, &subject);
    }

    async fn inbox_refusal(&self) -> Option<String> {
        let words = self.lost_inbox.subscribe().wait_for(Option::is_some).await.ok()?.clone();
        tokio::time::sleep(GRACE).await;
        words
    }
}

/// Tells the requests on `subject` once each has a refusal. Later ones are counted afresh.
fn settle(subjects: &mut HashMap<String, Waiting>, subject: &str) {
    let is_settled = subjects.get(subject).is_some_and(|waiting| waiting.refusals >= waiting.requests);
    if is_settled && let Some(waiting) = subjects.remove(subject) {
        waiting.verdict.send_replace(Some(waiting.words));
    }
}

impl Ticket<'_> {
    async fn refusal(&mut self) -> Option<String> {
        self.verdict.wait_for(Option::is_some).await.ok()?.clone()
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut subjects = locked(&self.violations.waiting);
        let is_settled = self.verdict.borrow().is_some();
        if is_settled {
            return;
        }
        let Some(waiting) = subjects.get_mut(self.subject) else { return };
        waiting.requests -= 1;
        // A refusal may have been this request's, and must not be laid to another.
        if !self.is_answered {
            waiting.refusals = waiting.refusals.saturating_sub(1);
        }
        settle(&mut subjects, self.subject);
    }
}

/// For a request that changes nothing if its reply is lost.
impl From<Violation> for Fault {
    fn from(violation: Violation) -> Self {
        let (Violation::Publish(words) | Violation::Inbox(words)) = violation;
        Self::Forbidden(words)
    }
}
