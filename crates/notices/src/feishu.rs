//! Feishu and Lark: message cards, and the callbacks that they make when a button is pressed.

use aws_lc_rs::cipher::{AES_256, DecryptionContext, PaddedBlockDecryptingKey, UnboundCipherKey};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use reach_catalog::channels::{Bot, FeishuApp, FeishuButtons};
use reach_core::json::plain;
use reqwest::Method;
use reqwest::header::HeaderMap;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::http::{below, request, signature, unless_coded};
use crate::press::{APPROVE, REJECT, check_freshness};
use crate::{Attempt, Bulletin, Press, Unbelieved};

/// How many digits the seconds since 1970 have. Feishu gives that time in milliseconds or in microseconds.
const DIGITS_OF_SECONDS: usize = 10;

/// What a callback asks for.
pub enum Callback {
    /// Feishu tries the address, and wants this answer.
    Challenge(Value),
    /// Somebody has pressed a button.
    Press(Press),
    /// Nothing that concerns the gateway.
    Other,
}

/// What a request asks for, if it is Feishu's own.
pub fn read_callback(
    buttons: &FeishuButtons,
    headers: &HeaderMap,
    body: &[u8],
    now: Timestamp,
) -> Result<Callback, Unbelieved> {
    let key = buttons.encrypt_key.expose_secret();
    let event = decrypt(key, body).ok_or(Unbelieved::Forged)?;
    let has_token = |token: &Value| {
        verify_slices_are_equal(plain(token).as_bytes(), buttons.verification_token.expose_secret().as_bytes()).is_ok()
    };
    // This one request comes without a signature.
    if event["type"] == "url_verification" && has_token(&event["token"]) {
        return Ok(Callback::Challenge(json!({ "challenge": event["challenge"] })));
    }
    if !is_signed(key, headers, body) || !has_token(&event["header"]["token"]) {
        return Err(Unbelieved::Forged);
    }
    // The form of the time in the headers is not documented for cards, so this goes by the signed event's own.
    let created = plain(&event["header"]["create_time"]);
    let second = created.get(..DIGITS_OF_SECONDS).and_then(|digits| digits.parse().ok());
    check_freshness(second.ok_or(Unbelieved::Stale)?, now)?;
    Ok(press_in(&event).map_or(Callback::Other, Callback::Press))
}

/// The answer to a press, which shows `text` to whoever pressed.
pub fn toast(text: &str, is_refusal: bool) -> Value {
    json!({ "toast": { "type": if is_refusal { "error" } else { "info" }, "content": text } })
}

pub(crate) async fn post(app: &FeishuApp, bulletin: &Bulletin, attempt: Attempt<'_>) -> Result<String, String> {
    let mut url = below(&app.api_url, &["im", "v1", "messages"]);
    url.set_query(Some("receive_id_type=chat_id"));
    let body = json!({
        "receive_id": app.chat_id,
        "msg_type": "interactive",
        "content": card(bulletin, app.buttons.is_some()).to_string(),
        // It may have 50 characters.
        "uuid": hex::encode(&digest(&SHA256, attempt.id.as_bytes()).as_ref()[..20]),
    });
    let reply = request(attempt.network, Method::POST, url, Some(&token(app, attempt).await?), &body).await?;
    let message = unless_coded(reply, "code", "msg")?["data"]["message_id"].as_str().map(str::to_owned);
    Ok(message.ok_or("its answer names no message")?)
}

pub(crate) async fn update(
    app: &FeishuApp,
    message: &str,
    bulletin: &Bulletin,
    attempt: Attempt<'_>,
) -> Result<(), String> {
    let url = below(&app.api_url, &["im", "v1", "messages", message]);
    let body = json!({ "content": card(bulletin, app.buttons.is_some()).to_string() });
    let reply = request(attempt.network, Method::PATCH, url, Some(&token(app, attempt).await?), &body).await?;
    unless_coded(reply, "code", "msg").map(drop)
}

pub(crate) async fn post_to_bot(bot: &Bot, bulletin: &Bulletin, attempt: Attempt<'_>) -> Result<(), String> {
    let mut body = json!({ "msg_type": "interactive", "card": card(bulletin, false) });
    if let Some(secret) = &bot.secret {
        let time = attempt.now.as_second().to_string();
        // Feishu signs an empty message, with these as the key.
        body["sign"] = json!(signature(&format!("{time}\n{}", secret.expose_secret()), ""));
        body["timestamp"] = json!(time);
    }
    let reply = request(attempt.network, Method::POST, bot.url.clone(), None, &body).await?;
    unless_coded(reply, "code", "msg").map(drop)
}

/// Feishu gives the same token again while it lasts, and notices are few, so none is kept.
async fn token(app: &FeishuApp, attempt: Attempt<'_>) -> Result<String, String> {
    let url = below(&app.api_url, &["auth", "v3", "tenant_access_token", "internal"]);
    let body = json!({ "app_id": app.app_id, "app_secret": app.app_secret.expose_secret() });
    let reply = unless_coded(request(attempt.network, Method::POST, url, None, &body).await?, "code", "msg")?;
    Ok(reply["tenant_access_token"].as_str().ok_or("its answer has no token")?.to_owned())
}

fn card(bulletin: &Bulletin, has_buttons: bool) -> Value {
    let text = |content: &str| json!({ "tag": "plain_text", "content": content });
    let button = |label, kind, behavior: Value| {
        let button = json!({ "tag": "button", "type": kind, "text": text(label), "behaviors": [behavior] });
        json!({ "tag": "column", "width": "auto", "elements": [button] })
    };
    let mut buttons = Vec::new();
    if let Some(value) = bulletin.button_value.as_ref().filter(|_| has_buttons) {
        let callback = |action| json!({ "type": "callback", "value": { "action": action, "call": value } });
        buttons.push(button(bulletin.approve_label(), "primary", callback(APPROVE)));
        buttons.push(button(bulletin.reject_label(), "danger", callback(REJECT)));
    }
    buttons.push(button(bulletin.open_label(), "default", json!({ "type": "open_url", "default_url": bulletin.url })));
    let elements =
        [json!({ "tag": "div", "text": text(&bulletin.text()) }), json!({ "tag": "column_set", "columns": buttons })];
    json!({
        "schema": "2.0",
        // Without this, an update would change the card for one reader only.
        "config": { "update_multi": true },
        "header": { "title": text(&bulletin.heading) },
        "body": { "elements": elements },
    })
}

fn is_signed(key: &str, headers: &HeaderMap, body: &[u8]) -> bool {
    let header = |name: &str| headers.get(name).map(|value| value.as_bytes()).unwrap_or_default();
    let signed = [header("x-lark-request-timestamp"), header("x-lark-request-nonce"), key.as_bytes(), body].concat();
    verify_slices_are_equal(hex::encode(digest(&SHA256, &signed)).as_bytes(), header("x-lark-signature")).is_ok()
}

/// The event in `body`. It is encrypted with AES-256-CBC under the key's digest, and its IV comes first.
fn decrypt(key: &str, body: &[u8]) -> Option<Value> {
    let envelope: Value = serde_json::from_slice(body).ok()?;
    let mut sealed = BASE64_STANDARD.decode(envelope["encrypt"].as_str()?).ok()?;
    let (iv, text) = sealed.split_first_chunk_mut::<16>()?;
    let key = UnboundCipherKey::new(&AES_256, digest(&SHA256, key.as_bytes()).as_ref()).ok()?;
    let opened =
        PaddedBlockDecryptingKey::cbc_pkcs7(key).ok()?.decrypt(text, DecryptionContext::Iv128((*iv).into())).ok()?;
    serde_json::from_slice(opened).ok()
}

fn press_in(event: &Value) -> Option<Press> {
    let id = event["header"]["event_id"].as_str().filter(|_| event["header"]["event_type"] == "card.action.trigger")?;
    let value = &event["event"]["action"]["value"];
    let user = event["event"]["operator"]["open_id"].as_str()?;
    Press::of(id.as_bytes(), user, value["action"].as_str()?, value["call"].as_str()?)
}
