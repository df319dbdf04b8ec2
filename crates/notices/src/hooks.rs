//! The platforms whose webhooks only take a message: DingTalk, WeCom and Teams.

use reach_catalog::channels::Bot;
use reqwest::Method;
use secrecy::ExposeSecret;
use serde_json::json;
use url::Url;

use crate::http::{request, signature, unless_coded};
use crate::{Attempt, Bulletin};

/// A `link` is the one kind of message that has a link and reads no Markdown.
pub(crate) async fn post_to_dingtalk(bot: &Bot, bulletin: &Bulletin, attempt: Attempt<'_>) -> Result<(), String> {
    let mut url = bot.url.clone();
    if let Some(secret) = bot.secret.as_ref().map(ExposeSecret::expose_secret) {
        let time = attempt.now.as_millisecond().to_string();
        let sign = signature(secret, &format!("{time}\n{secret}"));
        url.query_pairs_mut().append_pair("timestamp", &time).append_pair("sign", &sign);
    }
    let link = json!({ "title": bulletin.heading, "text": bulletin.text(), "messageUrl": bulletin.url });
    let reply = request(attempt.network, Method::POST, url, None, &json!({ "msgtype": "link", "link": link })).await?;
    unless_coded(reply, "errcode", "errmsg").map(drop)
}

/// In `text` and `markdown`, `<@name>` would call somebody. An article has no such markup, and is cut if it is too long.
pub(crate) async fn post_to_wecom(url: &Url, bulletin: &Bulletin, attempt: Attempt<'_>) -> Result<(), String> {
    let article = json!({ "title": bulletin.heading, "description": bulletin.text(), "url": bulletin.url });
    let body = json!({ "msgtype": "news", "news": { "articles": [article] } });
    let reply = request(attempt.network, Method::POST, url.clone(), None, &body).await?;
    unless_coded(reply, "errcode", "errmsg").map(drop)
}

/// An Adaptive Card. A `TextRun` reads no Markdown, as a `TextBlock` would.
pub(crate) async fn post_to_teams(url: &Url, bulletin: &Bulletin, attempt: Attempt<'_>) -> Result<(), String> {
    // Even there, `{{DATE(…)}}` would be worked out.
    let block = |text: &str, weight: &str| {
        let run = json!({ "type": "TextRun", "text": text.replace("{{", "{ {"), "weight": weight });
        json!({ "type": "RichTextBlock", "inlines": [run] })
    };
    let card = json!({
        "type": "AdaptiveCard",
        "version": "1.4",
        "body": [block(&bulletin.heading, "Bolder"), block(&bulletin.summary, "Default"), block(&bulletin.progress, "Lighter")],
        "actions": [{ "type": "Action.OpenUrl", "title": bulletin.open_label(), "url": bulletin.url }],
    });
    let attachment = json!({ "contentType": "application/vnd.microsoft.card.adaptive", "content": card });
    let body = json!({ "type": "message", "attachments": [attachment] });
    request(attempt.network, Method::POST, url.clone(), None, &body).await.map(drop)
}
