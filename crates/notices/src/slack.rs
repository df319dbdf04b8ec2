//! Slack: messages of blocks, and the requests that it makes when a button is pressed.

use aws_lc_rs::hmac;
use jiff::Timestamp;
use reach_catalog::channels::{SlackApp, SlackButtons};
use reach_outbound::Network;
use reqwest::Method;
use reqwest::header::HeaderMap;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use crate::http::{below, request};
use crate::press::{APPROVE, REJECT, check_freshness};
use crate::{Attempt, Bulletin, Press, Unbelieved};

/// The press that a request reports, if it is Slack's own. Following a link is reported too, and is no press.
pub fn read_press(
    buttons: &SlackButtons,
    headers: &HeaderMap,
    body: &[u8],
    now: Timestamp,
) -> Result<Option<Press>, Unbelieved> {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).ok_or(Unbelieved::Forged);
    let time = header("x-slack-request-timestamp")?;
    let given = header("x-slack-signature")?.strip_prefix("v0=").and_then(|digits| hex::decode(digits).ok());
    let key = hmac::Key::new(hmac::HMAC_SHA256, buttons.signing_secret.expose_secret().as_bytes());
    let signed = [b"v0:", time.as_bytes(), b":", body].concat();
    hmac::verify(&key, &signed, &given.ok_or(Unbelieved::Forged)?).map_err(|_| Unbelieved::Forged)?;
    check_freshness(time.parse().map_err(|_| Unbelieved::Forged)?, now)?;
    Ok(press_in(body))
}

/// Shows `text` to one `user` in the app's channel.
pub async fn whisper(app: &SlackApp, user: &str, text: &str, network: &Network) -> Result<(), String> {
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let blocks = [json!({ "type": "section", "text": plain(text) })];
    let body = json!({ "channel": app.channel, "user": user, "text": escaped, "parse": "none", "blocks": blocks });
    call(app, "chat.postEphemeral", &body, network).await.map(drop)
}

pub(crate) async fn post(app: &SlackApp, bulletin: &Bulletin, attempt: Attempt<'_>) -> Result<String, String> {
    let mut body = message(bulletin, app.buttons.is_some());
    body["channel"] = json!(app.channel);
    let reply = call(app, "chat.postMessage", &body, attempt.network).await?;
    // An update needs the channel's id, and the settings may have its name.
    let (channel, time) = reply["channel"].as_str().zip(reply["ts"].as_str()).ok_or("its answer names no message")?;
    Ok(format!("{channel} {time}"))
}

pub(crate) async fn update(
    app: &SlackApp,
    posted: &str,
    bulletin: &Bulletin,
    attempt: Attempt<'_>,
) -> Result<(), String> {
    let (channel, time) = posted.split_once(' ').unwrap_or_default();
    let mut body = message(bulletin, app.buttons.is_some());
    body["channel"] = json!(channel);
    body["ts"] = json!(time);
    call(app, "chat.update", &body, attempt.network).await.map(drop)
}

pub(crate) async fn post_to_hook(url: &Url, bulletin: &Bulletin, attempt: Attempt<'_>) -> Result<(), String> {
    request(attempt.network, Method::POST, url.clone(), None, &message(bulletin, false)).await.map(drop)
}

fn press_in(body: &[u8]) -> Option<Press> {
    let (_, payload) = form_urlencoded::parse(body).find(|(name, _)| name == "payload")?;
    let payload: Value =
        serde_json::from_str(&payload).ok().filter(|payload: &Value| payload["type"] == "block_actions")?;
    let action = &payload["actions"][0];
    Press::of(body, payload["user"]["id"].as_str()?, action["action_id"].as_str()?, action["value"].as_str()?)
}

async fn call(app: &SlackApp, method: &str, body: &Value, network: &Network) -> Result<Value, String> {
    let url = below(&app.api_url, &[method]);
    let reply = request(network, Method::POST, url, Some(app.token.expose_secret()), body).await?;
    if reply["ok"] == true { Ok(reply) } else { Err(format!("it answered {}", reply["error"])) }
}

/// Slack reads markup in `text` and in `mrkdwn`, so those get only the gateway's own words.
fn message(bulletin: &Bulletin, has_buttons: bool) -> Value {
    let link = json!({ "type": "mrkdwn", "text": format!("<{}|{}>", bulletin.url.replace('&', "&amp;"), bulletin.open_label()) });
    let progress = Some(bulletin.progress.trim()).filter(|progress| !progress.is_empty()).map(plain);
    let mut blocks = vec![
        json!({ "type": "header", "text": plain(&bulletin.heading) }),
        json!({ "type": "section", "text": plain(&bulletin.summary) }),
        json!({ "type": "context", "elements": progress.into_iter().chain([link]).collect::<Value>() }),
    ];
    if let Some(value) = bulletin.button_value.as_ref().filter(|_| has_buttons) {
        let button = |action, label, style| json!({ "type": "button", "action_id": action, "text": plain(label), "style": style, "value": value });
        let buttons =
            [button(APPROVE, bulletin.approve_label(), "primary"), button(REJECT, bulletin.reject_label(), "danger")];
        blocks.push(json!({ "type": "actions", "elements": buttons }));
    }
    json!({ "text": bulletin.heading, "blocks": blocks, "parse": "none", "unfurl_links": false, "unfurl_media": false })
}

fn plain(text: &str) -> Value {
    json!({ "type": "plain_text", "text": text, "emoji": false })
}
