//! Tells approvers that a call waits.
//!
//! A notice is stored before its call is, and sent until it is taken or the call no longer waits.
//! So none is lost in a crash, though one may arrive twice, under the same id.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use reach_catalog::{Settings, Webhook};
use reach_core::{Call, Change, Clock, Fact, FactKind, Progress, Store, StoreError, later, locked, names};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::Post;

/// How long a notice is left to the process that sends it, or that is about to store its call.
const PATIENCE: Duration = Duration::from_secs(15);

const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const AT_ONCE: usize = 32;

/// The outbox of notices.
#[derive(Clone)]
pub struct Notifier {
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    /// By URL, so that one slow webhook holds up no other.
    under_way: Arc<Mutex<HashMap<String, Attempts>>>,
}

type Attempts = JoinSet<Result<(), StoreError>>;

#[derive(Serialize, Deserialize)]
struct Notice {
    call_id: String,
    revision: u32,
    url: String,
    body: String,
    made_at: Timestamp,
    due_at: Timestamp,
    attempts: u32,
}

impl Notifier {
    /// An outbox in `store`.
    pub fn new(store: Arc<dyn Store>, clock: Arc<dyn Clock>) -> Self {
        Self { store, clock, under_way: Arc::default() }
    }

    /// Stores a notice for each webhook that `call` is about to wait for `waiting_for`.
    pub async fn announce(&self, settings: &Settings, call: &Call, waiting_for: Value) -> Result<(), StoreError> {
        let (Some(hold), now) = (&call.hold, self.clock.now()) else { return Ok(()) };
        let data = json!({
            "call_id": call.id,
            "trace_id": call.trace_id,
            "tool": call.tool,
            "caller": call.caller,
            "tenant": call.tenant,
            "user": call.context.user,
            "summary": hold.summary,
            "waiting_for": waiting_for,
            "url": settings.approval_url(&call.id),
            "expires_at": hold.expires_at,
        });
        let body = json!({ "type": "approval.requested", "timestamp": now, "data": data }).to_string();
        for url in settings.webhooks.iter().map(|webhook| webhook.url.to_string()) {
            let id = format!("msg_{}_{}_{}", call.id, call.revision, names::tag(&url));
            let notice = Notice {
                call_id: call.id.clone(),
                revision: call.revision,
                url,
                body: body.clone(),
                made_at: now,
                due_at: now,
                attempts: 0,
            };
            self.store
                .change(Change { expires_at: Some(hold.expires_at), ..Change::set(FactKind::Notice, id, &notice) })
                .await?;
        }
        Ok(())
    }

    /// Starts sending some of the notices that are due, and tells how the store has failed earlier attempts.
    pub async fn deliver(&self, settings: &Settings) -> Result<(), StoreError> {
        let facts = if settings.webhooks.is_empty() { Vec::new() } else { self.store.facts(FactKind::Notice).await? };
        let mut under_way = locked(&self.under_way);
        let ended = under_way.values_mut().flat_map(|attempts| std::iter::from_fn(|| attempts.try_join_next()));
        let ended: Vec<_> = ended.flatten().collect();
        for fact in facts {
            let notice: Notice = fact.read()?;
            // A process with other settings, or without the secret, leaves the notice to one that can send it.
            let webhook = settings.webhooks.iter().find(|webhook| webhook.url.as_str() == notice.url);
            let attempts = under_way.entry(notice.url.clone()).or_default();
            if let Some(webhook) = webhook.filter(|_| notice.due_at <= self.clock.now() && attempts.len() < AT_ONCE) {
                attempts.spawn(self.clone().attempt(fact, notice, webhook.clone(), settings.network.clone()));
            }
        }
        ended.into_iter().collect()
    }

    async fn attempt(
        self,
        fact: Fact,
        mut notice: Notice,
        webhook: Webhook,
        network: reach_outbound::Network,
    ) -> Result<(), StoreError> {
        let (now, forget) = (self.clock.now(), Change::remove(FactKind::Notice, &fact.name));
        let expires_at = match self.store.call(&notice.call_id).await? {
            Some(Call { progress: Progress::Held, revision, hold: Some(hold), .. }) if revision >= notice.revision => {
                Some(hold.expires_at)
            }
            None | Some(Call { progress: Progress::Held, .. }) if now < later(notice.made_at, PATIENCE) => {
                return Ok(());
            }
            _ => return self.store.change(forget).await.map(drop),
        };
        let postponed = |notice: &Notice| Change { expires_at, ..Change::set(FactKind::Notice, &fact.name, notice) };
        (notice.due_at, notice.attempts) = (later(now, PATIENCE), notice.attempts + 1);
        if !self.store.change(postponed(&notice).at_version(fact.version)).await? {
            return Ok(());
        }
        let post =
            Post { url: webhook.url.clone(), id: &fact.name, at: now, headers: Vec::new(), body: notice.body.clone() };
        let Err(why) = post.send(&webhook, &network).await else {
            return self.store.change(forget).await.map(drop);
        };
        // The rest of a webhook's URL is often a secret.
        tracing::warn!(
            "the webhook at {} did not take the notice of call {}: {why}",
            webhook.url.host_str().unwrap_or_default(),
            notice.call_id
        );
        notice.due_at =
            later(self.clock.now(), Duration::from_millis(250 << notice.attempts.min(20)).min(LONGEST_PAUSE));
        self.store.change(postponed(&notice)).await.map(drop)
    }
}
