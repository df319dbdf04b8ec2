//! Tells approvers of a held call where they are: in a chat, or by mail. It also reads the presses of a chat's buttons.
//!
//! What agents and users wrote is only ever put where a platform shows it as plain text. When to send, and what a
//! press decides, is for the engine to say.

mod bulletin;
mod email;
pub mod feishu;
mod hooks;
mod http;
mod press;
pub mod slack;

use jiff::Timestamp;
use reach_catalog::channels::Medium;
use reach_outbound::Network;

pub use crate::bulletin::{Bulletin, Occasion};
pub use crate::press::{Press, Unbelieved};

/// One attempt to send.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    /// The same on every attempt, so that a platform which can tell shows the notice once.
    pub id: &'a str,
    /// The present.
    pub now: Timestamp,
    /// How to connect.
    pub network: &'a Network,
}

/// Sends `bulletin`, and gives what its message can be updated by, if it can be; or says why it was not taken.
pub async fn send(medium: &Medium, bulletin: &Bulletin, attempt: Attempt<'_>) -> Result<Option<String>, String> {
    let sent = match medium {
        Medium::SlackApp(app) => return slack::post(app, bulletin, attempt).await.map(Some),
        Medium::FeishuApp(app) => return feishu::post(app, bulletin, attempt).await.map(Some),
        Medium::SlackHook(url) => slack::post_to_hook(url, bulletin, attempt).await,
        Medium::FeishuBot(bot) => feishu::post_to_bot(bot, bulletin, attempt).await,
        Medium::DingTalk(bot) => hooks::post_to_dingtalk(bot, bulletin, attempt).await,
        Medium::WeCom(url) => hooks::post_to_wecom(url, bulletin, attempt).await,
        Medium::Teams(url) => hooks::post_to_teams(url, bulletin, attempt).await,
        Medium::Email(email) => email::send(email, bulletin, attempt).await,
        Medium::Webhook(_) => Err("a webhook takes events, and no bulletins".to_owned()),
    };
    sent.map(|()| None)
}

/// Makes a `message` that [`send`] gave say `bulletin` instead.
pub async fn update(medium: &Medium, message: &str, bulletin: &Bulletin, attempt: Attempt<'_>) -> Result<(), String> {
    match medium {
        Medium::SlackApp(app) => slack::update(app, message, bulletin, attempt).await,
        Medium::FeishuApp(app) => feishu::update(app, message, bulletin, attempt).await,
        _ => Ok(()),
    }
}
