//! The ways by which approvers are told that a call waits. A new one is a variant of [`Channel`].
//! Storing, scheduling and retrying are the outbox's work, and the same for all.

use jiff::Timestamp;
use reach_catalog::{Settings, Webhook};
use reach_core::Step;
use reach_observe::Post;
use serde::Serialize;
use serde_json::json;

/// What approvers are told. It has no arguments, since those may be sensitive.
#[derive(Serialize)]
pub(super) struct ApprovalRequest<'a> {
    pub(super) call_id: &'a str,
    pub(super) trace_id: &'a str,
    pub(super) tool: &'a str,
    pub(super) caller: &'a str,
    pub(super) tenant: Option<&'a str>,
    pub(super) user: Option<&'a str>,
    pub(super) summary: &'a str,
    pub(super) waiting_for: WaitingFor<'a>,
    pub(super) url: String,
    pub(super) expires_at: Timestamp,
}

/// Whose turn it is.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum WaitingFor<'a> {
    User,
    #[serde(untagged)]
    Step(Option<&'a Step>),
}

/// One destination that the settings name.
pub(super) enum Channel<'a> {
    /// A signed POST, as Standard Webhooks describes it.
    Webhook(&'a Webhook),
}

impl<'a> Channel<'a> {
    pub(super) fn all(settings: &'a Settings) -> impl Iterator<Item = Self> {
        settings.webhooks.iter().map(Self::Webhook)
    }

    /// What a stored notice finds its channel by.
    pub(super) fn address(&self) -> &str {
        match self {
            Self::Webhook(webhook) => webhook.url.as_str(),
        }
    }

    /// What the log calls it. The rest of an address is often a secret.
    pub(super) fn label(&self) -> String {
        match self {
            Self::Webhook(webhook) => format!("the webhook at {}", webhook.url.host_str().unwrap_or_default()),
        }
    }

    /// The message for `request` in this channel's form.
    pub(super) fn word(&self, request: &ApprovalRequest<'_>, now: Timestamp) -> String {
        match self {
            Self::Webhook(_) => json!({ "type": "approval.requested", "timestamp": now, "data": request }).to_string(),
        }
    }

    /// Sends `body` once, or says why it was not taken. `id` is the same on every attempt.
    pub(super) async fn send(&self, settings: &Settings, id: &str, body: &str, now: Timestamp) -> Result<(), String> {
        match self {
            Self::Webhook(webhook) => {
                let post = Post { url: webhook.url.clone(), id, at: now, headers: Vec::new(), body: body.to_owned() };
                post.send(webhook, &settings.network).await
            }
        }
    }
}
