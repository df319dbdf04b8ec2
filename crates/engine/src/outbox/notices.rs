//! Letters that tell approvers of a held call. One is sent until it is taken, or its call no longer waits.

use std::time::Duration;

use jiff::Timestamp;
use reach_core::{Call, FactKind, Hold, Phase, State, Step, StoreError, later, names};
use serde::{Deserialize, Serialize};

use crate::env::Env;
use crate::outbox::channels::{ApprovalRequest, Channel, WaitingFor};
use crate::outbox::delivery::{Attempted, Deliverable};
use crate::outbox::queue::Letter;

/// How long the move that a notice announces may take to be stored.
const TIME_TO_STORE: Duration = Duration::from_secs(15);

#[derive(Serialize, Deserialize)]
pub(crate) struct Notice {
    call_id: String,
    /// The revision of the call from which on it is true.
    revision: u32,
    /// The address of its channel.
    url: String,
    body: String,
    made_at: Timestamp,
    /// Format 1 has none.
    expires_at: Option<Timestamp>,
    attempts: u32,
}

/// Stores a notice for each channel that `call` is about to take `hold`, and to wait for `step`.
pub(crate) async fn announce(env: &Env, call: &Call, hold: &Hold, step: Option<&Step>) -> Result<(), StoreError> {
    let request = ApprovalRequest {
        call_id: &call.id,
        trace_id: &call.trace_id,
        tool: &call.tool,
        caller: &call.caller,
        tenant: call.tenant.as_deref(),
        user: call.context.user.as_deref(),
        summary: &hold.summary,
        waiting_for: if hold.confirm_token.is_some() { WaitingFor::User } else { WaitingFor::Step(step) },
        url: env.settings().approval_url(&call.id),
        expires_at: hold.expires_at,
    };
    let revision = if matches!(call.phase(), Phase::New) { 0 } else { call.revision() + 1 };
    let now = env.now();
    for channel in Channel::all(env.settings()) {
        let notice = Notice {
            call_id: call.id.clone(),
            revision,
            url: channel.address().to_owned(),
            body: channel.word(&request, now),
            made_at: now,
            expires_at: Some(hold.expires_at),
            attempts: 0,
        };
        let name = format!("msg_{}_{revision}_{}", call.id, names::tag(&notice.url));
        env.outbox.add(&name, &notice, Duration::ZERO).await?;
    }
    Ok(())
}

/// Makes the notices of format 1 due. They were stored without a due time, so the outbox would never find them.
/// A node that has not been upgraded yet goes on storing them.
pub(crate) async fn schedule_undated(env: &Env) -> Result<(), StoreError> {
    if !has_channels(env) {
        return Ok(());
    }
    for fact in env.outbox.all::<Notice>().await? {
        let mut notice: Notice = fact.read()?;
        if notice.expires_at.is_none() {
            let call = env.reader.get(&notice.call_id).await?;
            let expiry = call.as_ref().and_then(Call::hold).map(|hold| hold.expires_at);
            notice.expires_at = Some(expiry.unwrap_or(later(env.now(), TIME_TO_STORE)));
            env.outbox.put_off(&fact, &notice, Duration::ZERO).await?;
        }
    }
    Ok(())
}

pub(crate) fn has_channels(env: &Env) -> bool {
    Channel::all(env.settings()).next().is_some()
}

impl Notice {
    fn channel<'a>(&self, env: &'a Env) -> Option<Channel<'a>> {
        Channel::all(env.settings()).find(|channel| channel.address() == self.url)
    }
}

impl Letter for Notice {
    const KIND: FactKind = FactKind::Notice;

    fn expires_at(&self) -> Option<Timestamp> {
        self.expires_at
    }
}

impl Deliverable for Notice {
    const FIRST_PAUSE: Duration = Duration::from_millis(500);
    const LONGEST_PAUSE: Duration = Duration::from_secs(300);
    const AT_ONCE: usize = 32;

    fn destination(&self) -> &str {
        &self.url
    }

    fn failures(&mut self) -> &mut u32 {
        &mut self.attempts
    }

    fn can_be_sent(&self, env: &Env) -> bool {
        self.channel(env).is_some()
    }

    async fn attempt(&mut self, env: &Env, name: &str) -> Result<Attempted, StoreError> {
        let call = env.reader.get(&self.call_id).await?;
        if call.as_ref().is_some_and(|call| call.state() != State::Held) {
            return Ok(Attempted::Done);
        }
        let is_true_yet = call.is_some_and(|call| call.revision() >= self.revision);
        if !is_true_yet {
            // Each look is a write, so the next one waits as long again as the notice is old.
            let age = Duration::try_from(env.now().duration_since(self.made_at)).unwrap_or_default();
            return Ok(if age < TIME_TO_STORE { Attempted::Idle(age) } else { Attempted::Done });
        }
        let Some(channel) = self.channel(env) else { return Ok(Attempted::Idle(Duration::ZERO)) };
        match channel.send(env.settings(), name, &self.body, env.now()).await {
            Ok(()) => Ok(Attempted::Done),
            Err(why) => {
                tracing::warn!("{} did not take the notice of call {}: {why}", channel.label(), self.call_id);
                Ok(Attempted::Failed)
            }
        }
    }
}
