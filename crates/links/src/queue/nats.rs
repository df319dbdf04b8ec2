//! NATS. JetStream is spoken to by plain requests, so no library's retry stands between a call and the broker.

use std::time::Duration;

use async_nats::connection::State;
use async_nats::{Client, ConnectErrorKind, ConnectOptions, HeaderMap, Message, RequestErrorKind, StatusCode, Subject};
use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::future::join_all;
use reach_catalog::{Receptor, Secret};
use reach_core::json::plain;
use reach_core::{Failure, Receipt};
use reach_outbound::innermost;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::messages::{Batch, Incoming, Outgoing};
use super::{Broker, import};
use crate::address::Address;
use crate::attempt::{Attempt, Stage};
use crate::fault::{Fault, missing, warn_if_missing};
use crate::import::Found;

const ID_HEADER: &str = "Nats-Msg-Id";
const ACKNOWLEDGING_TIME: Duration = Duration::from_secs(5);

pub(super) struct Nats {
    address: Address,
    token: Option<Secret>,
    /// The text of a `.creds` file.
    credentials: Option<Secret>,
    client: Mutex<Option<Client>>,
}

/// The subjects at which pulled messages are acknowledged. Those that are left at the end are given back.
struct Pulled {
    client: Client,
    kept: Vec<Subject>,
    left: Vec<Subject>,
}

impl Nats {
    pub(super) fn read(mut address: Address, receptor: &Receptor<'_>) -> Self {
        let [token, credentials] = ["token", "credentials"].map(|key| {
            let setting = receptor.fields.get(key)?;
            receptor.secret(setting).inspect(|secret| warn_if_missing(secret, setting))
        });
        token.iter().chain(&credentials).flatten().for_each(|secret| address.echoes.add_secret(secret.expose_secret()));
        if let Some(idle) =
            receptor.fields.get("password").filter(|_| address.url().is_ok() && address.user().is_none())
        {
            idle.error::<()>("`password` has no effect without a user in `url`");
        }
        let token = token.or_else(|| address.token().map(|token| Ok(token.into())));
        Self { address, token, credentials, client: Mutex::default() }
    }

    /// A client that has lost its connection would keep a message and send it later, so it is replaced.
    async fn client(&self) -> Result<Client, Fault> {
        let mut slot = self.client.lock().await;
        if let Some(client) = slot.as_ref().filter(|client| client.connection_state() == State::Connected) {
            return Ok(client.clone());
        }
        *slot = None;
        self.ready()?;
        let (mut url, mut options) =
            (self.address.url()?, ConnectOptions::new().name("agent-reach").max_reconnects(1).request_timeout(None));
        _ = (url.set_password(None), url.set_username(""));
        if let Some((user, password)) = self.address.user().zip(self.address.password()?) {
            options = options.user_and_password(user, password);
        }
        if let Some(Ok(token)) = &self.token {
            options = options.token(token.expose_secret().to_owned());
        }
        if let Some(Ok(credentials)) = &self.credentials {
            options = options
                .credentials(&format!("{}\n", credentials.expose_secret()))
                .map_err(|_| missing(&self.address.receptor, "`credentials` is no .creds file"))?;
        }
        if url.scheme() == "tls" {
            options = options
                .tls_client_config(self.address.network.tls().map_err(|error| Fault::Unreachable(error.to_string()))?);
        }
        let client = options.connect(url.as_str()).await.map_err(|error| match error.kind() {
            ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                Fault::Unauthorized(error.to_string())
            }
            _ => Fault::Unreachable(innermost(&error)),
        })?;
        Ok(slot.insert(client).clone())
    }

    async fn send(&self, message: Outgoing, nobody: &str, attempt: &Attempt) -> Result<Message, Fault> {
        let (client, mut headers) = (self.client().await?, HeaderMap::new());
        headers.insert(ID_HEADER, message.id.as_str());
        headers.insert("Content-Type", message.media_type);
        attempt.reach(Stage::Sent);
        client.request_with_headers(message.subject.clone(), headers, message.body.into()).await.map_err(|error| {
            match error.kind() {
                RequestErrorKind::NoResponders => Fault::Busy(format!("{nobody} {}", message.subject)),
                RequestErrorKind::MaxPayloadExceeded | RequestErrorKind::InvalidSubject => {
                    Fault::Rejected(innermost(&error))
                }
                _ => Fault::Broken("the connection was lost".to_owned()),
            }
        })
    }
}

#[async_trait]
impl Broker for Nats {
    fn address(&self) -> &Address {
        &self.address
    }

    fn ready(&self) -> Result<(), Failure> {
        self.address.password()?;
        self.token
            .iter()
            .chain(&self.credentials)
            .try_for_each(|secret| secret.as_ref().map(drop).map_err(|why| missing(&self.address.receptor, why)))
    }

    async fn publish(&self, message: Outgoing, attempt: &Attempt) -> Result<Value, Fault> {
        let id = message.id.clone();
        let stored = answer_of(&self.send(message, "no stream takes", attempt).await?, Fault::Rejected)?;
        match stored.get("stream").zip(stored.get("seq")) {
            Some((stream, sequence)) => Ok(json!({ "id": id, "stream": stream, "sequence": sequence })),
            None => Err(Fault::Failed("a subscriber answered, and no stream; `request` is for that".to_owned())),
        }
    }

    async fn request(&self, message: Outgoing, attempt: &Attempt) -> Result<Vec<u8>, Fault> {
        let reply = self.send(message, "nobody listens at", attempt).await?;
        let header = |name: &str| Some(reply.headers.as_ref()?.get(name)?.as_str());
        let Some(code) = header("Nats-Service-Error-Code") else { return Ok(reply.payload.into()) };
        let words = format!("{} (error {code})", header("Nats-Service-Error").unwrap_or_default());
        Err(match code.parse() {
            Ok(404) => Fault::Absent(words),
            Ok(400..=407 | 409..=499) => Fault::Rejected(words),
            _ => Fault::Failed(words),
        })
    }

    async fn pull(&self, source: &str, batch: &mut Batch, attempt: &Attempt) -> Result<Box<dyn Receipt>, Fault> {
        let (client, consumer) = (
            self.client().await?,
            consumer(source).ok_or_else(|| Fault::Misconfigured(format!("{source} is no consumer")))?,
        );
        if !is_pullable(&ask(&client, &format!("CONSUMER.INFO.{consumer}"), json!({})).await?) {
            return Err(Fault::Misconfigured(format!(
                "{source} must be a pull consumer with explicit acknowledgement"
            )));
        }
        let (inbox, lost) = (client.new_inbox(), || Fault::Broken("the connection was lost".to_owned()));
        let mut arriving = client.subscribe(inbox.clone()).await.map_err(|_| lost())?;
        let (next, mut pulled) =
            (format!("$JS.API.CONSUMER.MSG.NEXT.{consumer}"), Pulled { client, kept: Vec::new(), left: Vec::new() });
        attempt.reach(Stage::Undoable);
        // One at a time, since a message that is given back has still used up one of its deliveries.
        while pulled.kept.len() < batch.count && pulled.left.is_empty() {
            let wish = json!({ "batch": 1, "no_wait": true }).to_string();
            pulled.client.publish_with_reply(next.clone(), inbox.clone(), wish.into()).await.map_err(|_| lost())?;
            let message = arriving.next().await.ok_or_else(lost)?;
            match (message.status, &message.reply) {
                (None, Some(reply)) if batch.push(incoming(&message)) => pulled.kept.push(reply.clone()),
                (None, reply) => pulled.left.push(reply.clone().ok_or_else(lost)?),
                (Some(StatusCode::NOT_FOUND | StatusCode::TIMEOUT), _) => break,
                (Some(_), _) if !pulled.kept.is_empty() => break,
                (Some(status), _) => {
                    return Err(Fault::Busy(format!("{} ({status})", message.description.unwrap_or_default())));
                }
            }
        }
        Ok(Box::new(pulled))
    }

    async fn greet(&self) -> Result<(), Fault> {
        self.client().await.map(drop)
    }

    async fn explore(&self, _: &Attempt) -> Result<Found, Fault> {
        let (client, mut found) = (self.client().await?, Found::default());
        let streams = match list(&client, "STREAM.LIST", "streams").await {
            Err(Fault::Misconfigured(_)) => Vec::new(),
            streams => streams?,
        };
        for stream in streams.iter().map(|stream| &stream["config"]) {
            // Those that begin with `$` hold a store of keys or objects.
            let subjects = stream["subjects"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .filter(|subject| !subject.starts_with('$'));
            found.offers.extend(subjects.map(import::publishing));
            let (name, consumers) = (plain(&stream["name"]), format!("CONSUMER.LIST.{}", plain(&stream["name"])));
            let consumers = list(&client, &consumers, "consumers").await?.into_iter().filter(is_pullable);
            found
                .offers
                .extend(consumers.map(|consumer| import::pulling(&format!("{name}/{}", plain(&consumer["name"])))));
        }
        Ok(found)
    }
}

#[async_trait]
impl Receipt for Pulled {
    async fn acknowledge(mut self: Box<Self>) {
        let acknowledging = join_all(
            std::mem::take(&mut self.kept).into_iter().map(|subject| self.client.request(subject, "+ACK".into())),
        );
        if !tokio::time::timeout(ACKNOWLEDGING_TIME, acknowledging)
            .await
            .is_ok_and(|answers| answers.iter().all(Result::is_ok))
        {
            tracing::warn!("pulled messages could not be acknowledged, and will be delivered again");
        }
    }
}

impl Drop for Pulled {
    fn drop(&mut self) {
        let (client, subjects) =
            (self.client.clone(), [std::mem::take(&mut self.kept), std::mem::take(&mut self.left)].concat());
        if !subjects.is_empty()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move {
                join_all(subjects.into_iter().map(|subject| client.publish(subject, "-NAK".into()))).await
            });
        }
    }
}

/// `STREAM/consumer` as it ends a subject of JetStream's.
pub(super) fn consumer(source: &str) -> Option<String> {
    let is_name = |name: &str| !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || ".*>/".contains(c));
    source
        .split_once('/')
        .filter(|(stream, consumer)| is_name(stream) && is_name(consumer))
        .map(|(stream, consumer)| format!("{stream}.{consumer}"))
}

/// Under any other policy a message would be gone before it is recorded, or would take others with it.
fn is_pullable(consumer: &Value) -> bool {
    consumer["config"]["ack_policy"] == "explicit" && consumer["config"].get("deliver_subject").is_none()
}

fn incoming(message: &Message) -> Incoming<'_> {
    let joined =
        |values: &[async_nats::HeaderValue]| values.iter().map(|value| value.as_str()).collect::<Vec<_>>().join(", ");
    let headers = message
        .headers
        .iter()
        .flat_map(HeaderMap::iter)
        .map(|(name, values)| (name.to_string(), joined(values).into()))
        .collect();
    // The subject for acknowledging has the number of deliveries, after a domain and an account in its longer form.
    let steps: Vec<&str> = message.reply.iter().flat_map(|reply| reply.split('.')).collect();
    let is_redelivered = steps.get(if steps.len() > 9 { 6 } else { 4 }).is_some_and(|deliveries| *deliveries != "1");
    let id = message.headers.as_ref().and_then(|headers| Some(headers.get(ID_HEADER)?.as_str()));
    Incoming { id, subject: &message.subject, headers, is_redelivered, body: &message.payload }
}

async fn ask(client: &Client, what: &str, question: Value) -> Result<Value, Fault> {
    let answer = client.request(format!("$JS.API.{what}"), question.to_string().into()).await.map_err(|error| {
        match error.kind() {
            RequestErrorKind::NoResponders => Fault::Misconfigured("JetStream is not turned on".to_owned()),
            _ => Fault::Broken("the connection was lost".to_owned()),
        }
    })?;
    answer_of(&answer, Fault::Misconfigured)
}

async fn list(client: &Client, what: &str, key: &str) -> Result<Vec<Value>, Fault> {
    let mut items = Vec::new();
    loop {
        match ask(client, what, json!({ "offset": items.len() })).await?.get_mut(key).map(Value::take) {
            Some(Value::Array(page)) if !page.is_empty() => items.extend(page),
            _ => return Ok(items),
        }
    }
}

fn answer_of(message: &Message, refusal: fn(String) -> Fault) -> Result<Value, Fault> {
    let answer = serde_json::from_slice::<Value>(&message.payload).unwrap_or_default();
    match answer["error"]["description"].as_str() {
        Some(words) if answer["error"]["code"] == 503 => Err(Fault::Busy(words.to_owned())),
        Some(words) => Err(refusal(words.to_owned())),
        None => Ok(answer),
    }
}
