//! NATS. JetStream is spoken to by plain requests, so no library's retry stands between a call and the broker.

mod violations;

use std::sync::Arc;
use std::time::Duration;

use async_nats::connection::State;
use async_nats::{
    Client, ConnectErrorKind, ConnectOptions, Event, HeaderMap, Message, RequestErrorKind, StatusCode, Subject,
};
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

use self::violations::{Violation, Violations};
use super::messages::{Batch, Body, Incoming, Outgoing};
use super::subject::consumer;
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
    connection: Mutex<Option<Connection>>,
}

#[derive(Clone)]
struct Connection {
    client: Client,
    violations: Arc<Violations>,
}

/// The subjects at which pulled messages are acknowledged. Those that are left at the end are given back.
struct Pulled {
    connection: Connection,
    kept: Vec<Subject>,
    left: Vec<Subject>,
}

impl Nats {
    pub(super) fn read(mut address: Address, receptor: &Receptor<'_>) -> Self {
        let [token, credentials] = ["token", "credentials"].map(|key| {
            let setting = receptor.fields.get(key)?;
            receptor.secret(setting).inspect(|secret| warn_if_missing(secret, setting))
        });
        for secret in token.iter().chain(&credentials).flatten() {
            address.masker.add_secret(secret.expose_secret());
        }
        if let Some(idle) = receptor.fields.get("password")
            && address.url().is_ok()
            && address.user().is_none()
        {
            idle.report("`password` has no effect without a user in `url`");
        }
        let token = token.or_else(|| address.token().map(|token| Ok(token.into())));
        Self { address, token, credentials, connection: Mutex::default() }
    }

    async fn connection(&self) -> Result<Connection, Fault> {
        let mut slot = self.connection.lock().await;
        if let Some(connection) = &*slot
            && connection.is_usable()
        {
            return Ok(connection.clone());
        }
        *slot = None;
        let connection = self.connect().await?;
        *slot = Some(connection.clone());
        Ok(connection)
    }

    async fn connect(&self) -> Result<Connection, Fault> {
        self.ready()?;
        let mut url = self.address.url()?;
        _ = url.set_password(None);
        _ = url.set_username("");
        let mut options = ConnectOptions::new().name("agent-reach").max_reconnects(1).request_timeout(None);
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
        let violations = Arc::new(Violations::default());
        let told = violations.clone();
        options = options.event_callback(move |event| {
            if let Event::ServerError(error) = event {
                told.record(&error);
            }
            std::future::ready(())
        });
        let client = options.connect(url.as_str()).await.map_err(|error| match error.kind() {
            ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                Fault::Unauthorized(error.to_string())
            }
            _ => Fault::Unreachable(innermost(&error)),
        })?;
        Ok(Connection { client, violations })
    }

    /// Sends a call's message, and waits for the reply. `nobody` begins the error for a subject that has no listener.
    async fn send(&self, message: Outgoing, nobody: &str, attempt: &Attempt) -> Result<Message, Fault> {
        let connection = self.connection().await?;
        let mut headers = HeaderMap::new();
        headers.insert(ID_HEADER, message.id.as_str());
        headers.insert("Content-Type", message.media_type);
        attempt.reach(Stage::Sent);
        let request = connection.client.request_with_headers(message.subject.clone(), headers, message.body.into());
        let answer = match connection.violations.watch(&message.subject, request).await {
            Ok(answer) => answer,
            Err(Violation::Publish(words)) => return Err(Fault::Forbidden(words)),
            Err(Violation::Inbox(words)) if attempt.bounds.is_read => return Err(Fault::Forbidden(words)),
            Err(Violation::Inbox(words)) => {
                return Err(Fault::Failed(format!("the message was sent, but its reply may not be received: {words}")));
            }
        };
        answer.map_err(|error| match error.kind() {
            RequestErrorKind::NoResponders => Fault::Busy(format!("{nobody} {}", message.subject)),
            RequestErrorKind::MaxPayloadExceeded | RequestErrorKind::InvalidSubject => {
                Fault::Rejected(innermost(&error))
            }
            _ => connection.lost(),
        })
    }
}

impl Connection {
    /// A client that has lost its connection would keep a message and send it later, and one without an inbox hears no reply.
    fn is_usable(&self) -> bool {
        self.client.connection_state() == State::Connected && !self.violations.has_lost_inbox()
    }

    fn lost(&self) -> Fault {
        Fault::Broken(self.violations.last_error().unwrap_or_else(|| "the connection was lost".to_owned()))
    }

    /// A request to JetStream itself, which is no call's message.
    async fn ask(&self, subject: &str, question: String) -> Result<Message, Fault> {
        let request = self.client.request(subject.to_owned(), question.into());
        self.violations.watch(subject, request).await?.map_err(|error| match error.kind() {
            RequestErrorKind::NoResponders => Fault::Misconfigured("JetStream is not turned on".to_owned()),
            _ => self.lost(),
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
        for secret in self.token.iter().chain(&self.credentials) {
            if let Err(why) = secret {
                return Err(missing(&self.address.receptor, why));
            }
        }
        Ok(())
    }

    async fn publish(&self, message: Outgoing, attempt: &Attempt) -> Result<Value, Fault> {
        let id = message.id.clone();
        let answer = self.send(message, "no stream takes", attempt).await?;
        let answer = reach_core::json::parse(&String::from_utf8_lossy(&answer.payload)).unwrap_or_default();
        match (answer.get("stream"), answer.get("error"), answer.get("seq")) {
            (Some(_), Some(error), _) => Err(storing_fault(error)),
            (Some(stream), None, Some(sequence)) => Ok(json!({ "id": id, "stream": stream, "sequence": sequence })),
            _ => Err(Fault::Interrupted("a subscriber answered, and no stream; `request` is for that".to_owned())),
        }
    }

    async fn request(&self, message: Outgoing, attempt: &Attempt) -> Result<Body, Fault> {
        let reply = self.send(message, "nobody listens at", attempt).await?;
        let text = header(&reply, "Nats-Service-Error");
        let Some(code) = header(&reply, "Nats-Service-Error-Code") else {
            return match text {
                Some(text) => Err(Fault::Declined(text.to_owned())),
                None => Ok(body(&reply)),
            };
        };
        let words = format!("{} (error {code})", text.unwrap_or_default());
        Err(match code.parse() {
            Ok(401 | 403) => Fault::Forbidden(words),
            Ok(404) => Fault::Absent(words),
            // The service has run out of time, so it had begun.
            Ok(408 | 504) => Fault::Interrupted(words),
            Ok(429) => Fault::Busy(words),
            Ok(400..=499) => Fault::Rejected(words),
            _ => Fault::Erred(words),
        })
    }

    async fn pull(&self, source: &str, batch: &mut Batch, attempt: &Attempt) -> Result<Box<dyn Receipt>, Fault> {
        let connection = self.connection().await?;
        let consumer = consumer(source).ok_or_else(|| Fault::Misconfigured(format!("{source} is no consumer")))?;
        let info = ask(&connection, &format!("CONSUMER.INFO.{consumer}"), json!({})).await?;
        if !is_pullable(&info) {
            return Err(Fault::Misconfigured(format!(
                "{source} must be a pull consumer with explicit acknowledgement"
            )));
        }
        let inbox = connection.client.new_inbox();
        let lost = || connection.lost();
        let mut arriving = connection.client.subscribe(inbox.clone()).await.map_err(|_| lost())?;
        let next = format!("$JS.API.CONSUMER.MSG.NEXT.{consumer}");
        let mut pulled = Pulled { connection: connection.clone(), kept: Vec::new(), left: Vec::new() };
        attempt.reach(Stage::Undoable);
        // One at a time, since a message that is given back has still used up one of its deliveries.
        while pulled.kept.len() < batch.count && pulled.left.is_empty() {
            let request = json!({ "batch": 1, "no_wait": true }).to_string();
            let fetching = async {
                connection.client.publish_with_reply(next.clone(), inbox.clone(), request.into()).await.ok()?;
                arriving.next().await
            };
            let message = connection.violations.watch(&next, fetching).await?.ok_or_else(lost)?;
            match (message.status, &message.reply) {
                (None, Some(reply)) => {
                    // It counts as left while it waits for memory, so that it is given back if the call ends meanwhile.
                    pulled.left.push(reply.clone());
                    if batch.push(incoming(&message)).await {
                        pulled.kept.append(&mut pulled.left);
                    }
                }
                (None, None) => return Err(lost()),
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
        self.connection().await.map(drop)
    }

    async fn explore(&self, _: &Attempt) -> Result<Found, Fault> {
        let connection = self.connection().await?;
        let mut found = Found::default();
        let streams = match list(&connection, "STREAM.LIST", "streams").await {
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
            let name = plain(&stream["name"]);
            for consumer in list(&connection, &format!("CONSUMER.LIST.{name}"), "consumers").await? {
                if is_pullable(&consumer) {
                    found.offers.push(import::pulling(&format!("{name}/{}", plain(&consumer["name"]))));
                }
            }
        }
        Ok(found)
    }
}

#[async_trait]
impl Receipt for Pulled {
    async fn acknowledge(mut self: Box<Self>) {
        let kept = std::mem::take(&mut self.kept);
        let acknowledging = join_all(kept.iter().map(|subject| self.connection.ask(subject, "+ACK".to_owned())));
        let cause = match tokio::time::timeout(ACKNOWLEDGING_TIME, acknowledging).await {
            Ok(answers) => answers.into_iter().find_map(Result::err),
            Err(_) => Some(Fault::Late),
        };
        if let Some(cause) = cause {
            tracing::warn!(?cause, "pulled messages could not be acknowledged, and will be delivered again");
        }
    }
}

impl Drop for Pulled {
    fn drop(&mut self) {
        let client = self.connection.client.clone();
        let mut subjects = std::mem::take(&mut self.kept);
        subjects.append(&mut self.left);
        if !subjects.is_empty()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move {
                join_all(subjects.into_iter().map(|subject| client.publish(subject, "-NAK".into()))).await
            });
        }
    }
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
    Incoming { id: header(message, ID_HEADER), subject: &message.subject, headers, is_redelivered, body: body(message) }
}

fn header<'a>(message: &'a Message, name: &str) -> Option<&'a str> {
    Some(message.headers.as_ref()?.get(name)?.as_str())
}

fn body(message: &Message) -> Body {
    Body { bytes: message.payload.to_vec(), media_type: header(message, "Content-Type").map(str::to_owned) }
}

async fn ask(connection: &Connection, what: &str, question: Value) -> Result<Value, Fault> {
    let answer = connection.ask(&format!("$JS.API.{what}"), question.to_string()).await?;
    let answer = reach_core::json::parse(&String::from_utf8_lossy(&answer.payload)).unwrap_or_default();
    match answer["error"]["description"].as_str() {
        Some(words) if answer["error"]["code"] == 503 => Err(Fault::Busy(words.to_owned())),
        Some(words) => Err(Fault::Misconfigured(words.to_owned())),
        None => Ok(answer),
    }
}

async fn list(connection: &Connection, what: &str, key: &str) -> Result<Vec<Value>, Fault> {
    let mut items = Vec::new();
    loop {
        let mut answer = ask(connection, what, json!({ "offset": items.len() })).await?;
        match answer.get_mut(key).map(Value::take) {
            Some(Value::Array(page)) if !page.is_empty() => items.extend(page),
            _ => return Ok(items),
        }
    }
}

/// The fault in a stream's answer to a publish. A stream checks its limits before it stores a message.
fn storing_fault(error: &Value) -> Fault {
    let words = plain(&error["description"]);
    match (error["code"].as_u64(), error["err_code"].as_u64()) {
        // The account or the server is out of room.
        (_, Some(10_002 | 10_023)) | (Some(429), _) => Fault::Busy(words),
        // The one code for a failure to store stands both for a full stream and for a failing disk.
        (_, Some(10_077)) if words.starts_with("maximum") => Fault::Busy(words),
        // The stream is sealed.
        (_, Some(10_109)) => Fault::Misconfigured(words),
        (Some(400..=499), _) => Fault::Rejected(words),
        _ => Fault::Erred(words),
    }
}
