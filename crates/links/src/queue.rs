//! Receptors of `type: queue`: publishing, request and reply, and pulling, on NATS JetStream and AMQP.
//!
//! A pulled message stays the broker's until the gateway has recorded it.

#[cfg(feature = "amqp")]
mod amqp;
mod import;
mod messages;
#[cfg(feature = "nats")]
mod nats;
mod subject;

use std::sync::Arc;

use async_trait::async_trait;
use reach_catalog::{Definition, Fields, Form, Key, Keys, Operation, Receptor, ReceptorType, Setting, Shape};
use reach_core::json::Size;
use reach_core::{
    Arguments, Bounds, Envelopes, Failure, Hints, Link, LinkError, Permit, Principal, Probed, Receipt, Reply, Services,
    Unsendable,
};
use serde_json::{Value, json};

use self::messages::{Batch, Body, Outgoing};
use self::subject::Subject;
use crate::address::Address;
use crate::attempt::Attempt;
use crate::fault::Fault;
use crate::import::Found;
use crate::left_out;
use crate::parameters::{self, Renames, check_declared, require};

const FORM: Form = Form {
    description: "A NATS or RabbitMQ broker.",
    keys: Keys::new(&[
        Key::new(
            "url",
            Shape::TEXT_OR_SECRET,
            "A `nats://`, `tls://`, `amqp://` or `amqps://` URL. One with a password must be a secret.",
        )
        .example("nats://127.0.0.1:4222")
        .required(),
        Key::new("password", Shape::SECRET, "The password of the user in `url`."),
        Key::new("token", Shape::SECRET, "A NATS token."),
        Key::new("credentials", Shape::SECRET, "The text of a NATS credentials file."),
        Key::NETWORK,
    ]),
    requires: &["operations"],
    operation_keys: Keys::new(&[
        Key::new("publish", Shape::Text, "The subject or routing key to publish to, with `{NAME}` for an argument."),
        Key::new("request", Shape::Text, "The subject or routing key to send to and await a reply from."),
        Key::new("pull", Shape::Text, "The queue, or the `STREAM/consumer`, to take messages from.")
            .example("ORDERS/agents")
            .excludes(&["exchange", "body", "parameters"]),
        Key::new("batch", Shape::Count(1, 1000), "The most messages that one `pull` takes.")
            .default("10")
            .needs(&["pull"]),
        Key::new("exchange", Shape::Text, "The RabbitMQ exchange to send to."),
        Key::new("body", Shape::Text, "The one argument that is the whole message."),
        Key::PARAMETERS,
    ])
    .exactly_one_of(&["publish", "request", "pull"]),
    ..Form::PLAIN
};

const SCHEMES: [&str; 4] = ["nats", "tls", "amqp", "amqps"];

pub(crate) struct Queue;

#[async_trait]
trait Broker: Send + Sync {
    fn address(&self) -> &Address;

    /// Whether every secret is there.
    fn ready(&self) -> Result<(), Failure> {
        self.address().password().map(drop)
    }

    /// Gives what the broker says once it has taken the message.
    async fn publish(&self, message: Outgoing, attempt: &Attempt) -> Result<Value, Fault>;

    /// Gives the body of the reply.
    async fn request(&self, message: Outgoing, attempt: &Attempt) -> Result<Body, Fault>;

    /// Fills `batch` with what is waiting. Whatever the receipt does not acknowledge goes back.
    async fn pull(&self, source: &str, batch: &mut Batch, attempt: &Attempt) -> Result<Box<dyn Receipt>, Fault>;

    /// Connects, and offers what the broker can list.
    async fn explore(&self, attempt: &Attempt) -> Result<Found, Fault>;

    /// Connects and signs in.
    async fn greet(&self) -> Result<(), Fault>;
}

struct QueueLink {
    broker: Arc<dyn Broker>,
    action: Action,
    renames: Renames,
}

enum Action {
    Send(Sending),
    Pull { source: String, count: usize },
}

struct Sending {
    wants_reply: bool,
    exchange: String,
    subject: Subject,
    /// The argument that is the whole message.
    body: Option<String>,
}

impl ReceptorType for Queue {
    fn name(&self) -> &'static str {
        "queue"
    }

    fn forms(&self) -> &'static [Form] {
        &[FORM]
    }

    fn define(&self, receptor: &Receptor<'_>) -> Vec<Definition> {
        let broker = read_broker(receptor);
        let is_nats = broker.as_ref().is_some_and(|broker| matches!(broker.address().scheme(), "nats" | "tls"));
        let define = |Operation { id, fields, .. }: &Operation<'_>| {
            let (action, mut schema, description) =
                match (fields.get("publish"), fields.get("request"), fields.get("pull")) {
                    (Some(subject), None, None) => read_sending(fields, subject, false, is_nats)?,
                    (None, Some(subject), None) => read_sending(fields, subject, true, is_nats)?,
                    (None, None, Some(source)) => read_pull(fields, source, is_nats)?,
                    _ => {
                        return fields
                            .owner()
                            .error("an operation needs exactly one of `publish`, `request` and `pull`");
                    }
                };
            let renames = Renames::apply(&mut schema);
            let link = QueueLink { broker: broker.clone()?, action, renames: renames.clone() };
            Some(parameters::written(id, description, schema, renames, link))
        };
        receptor.operations.iter().flatten().filter_map(define).collect()
    }
}

/// An action, its arguments and its description.
type Described = (Action, reach_core::Schema, String);

fn read_broker(receptor: &Receptor<'_>) -> Option<Arc<dyn Broker>> {
    let address = Address::read(receptor, &SCHEMES)?;
    let feature = match address.scheme() {
        "amqp" | "amqps" => "amqp",
        // The URL is a secret that is missing, which any broker that is built can report.
        "" if cfg!(not(feature = "nats")) => "amqp",
        _ => "nats",
    };
    #[cfg(feature = "amqp")]
    if feature == "amqp" {
        return Some(Arc::new(amqp::Amqp::new(address)));
    }
    #[cfg(feature = "nats")]
    if feature == "nats" {
        return Some(Arc::new(nats::Nats::read(address, receptor)));
    }
    receptor.fields.get("url")?.error(format!("`url` cannot be used: {}", left_out::lacks(feature)))
}

fn read_sending(fields: &Fields<'_>, setting: Setting<'_>, wants_reply: bool, is_nats: bool) -> Option<Described> {
    let schema = parameters::read(fields);
    let body = fields.get("body");
    let exchange = fields.get("exchange");
    if let Some(exchange) = exchange
        && is_nats
    {
        return exchange.error("NATS has no exchanges");
    }
    let mut schema = schema?;
    let subject = Subject::parse(setting.text()?, is_nats)
        .or_else(|| setting.must_be("a subject such as orders.{region}.created"))?;
    let body = body.map_or(Some(None), |body| {
        body.text().filter(|name| check_declared(&schema, name, body).is_some()).map(Some)
    })?;
    for name in subject.placeholders().chain(body) {
        check_declared(&schema, name, setting)?;
        require(&mut schema.root, name);
    }
    let is_used =
        |name: &String| body.is_none_or(|body| body == name) || subject.placeholders().any(|used| used == name);
    if !schema.root["properties"].as_object()?.keys().all(is_used)
        || (body.is_some() && schema.root["additionalProperties"] != false)
    {
        return fields.owner().error("beside `body`, only an argument that is part of the subject has an effect");
    }
    let description = format!("{} {subject}.", if wants_reply { "Send a request to" } else { "Publish a message to" });
    let exchange = exchange.map_or(Some(""), |exchange| exchange.text())?.to_owned();
    Some((Action::Send(Sending { wants_reply, exchange, subject, body: body.map(str::to_owned) }), schema, description))
}

fn read_pull(fields: &Fields<'_>, setting: Setting<'_>, is_nats: bool) -> Option<Described> {
    let count = fields.or_default("batch", |batch| batch.capped_count());
    let source = setting.text()?;
    if is_nats && subject::consumer(source).is_none() {
        return setting.must_be("a stream and its consumer, such as ORDERS/agents");
    }
    Some((
        Action::Pull { source: source.to_owned(), count: count as usize },
        parameters::none(),
        format!("Take up to {count} waiting messages from {source}."),
    ))
}

impl Sending {
    fn body(&self, mut arguments: Arguments) -> Value {
        match &self.body {
            Some(name) => arguments.shift_remove(name).unwrap_or_default(),
            None => arguments.into(),
        }
    }
}

#[async_trait]
impl Link for QueueLink {
    fn destination(&self) -> String {
        let broker = self.broker.address().shown();
        match &self.action {
            Action::Send(sending) => {
                format!("{broker} {} {} {}", sending.wants_reply, sending.exchange, sending.subject)
            }
            Action::Pull { source, count } => format!("{broker} {count} {source}"),
        }
    }

    async fn ready(&self, _: &Principal, _: &Services) -> Result<(), Failure> {
        self.broker.ready()
    }

    fn check(&self, arguments: &Arguments) -> Vec<Unsendable> {
        let Action::Send(sending) = &self.action else { return Vec::new() };
        let Err(fault) = sending.subject.fill(&self.renames.restore(arguments)) else { return Vec::new() };
        vec![Unsendable { argument: self.renames.offered(&fault.argument).to_owned(), ..fault }]
    }

    fn listener(&self) -> Option<String> {
        self.broker.address().listener()
    }

    async fn probe(&self, principal: &Principal, bounds: Bounds, services: &Services) -> Result<Probed, Failure> {
        self.broker.ready()?;
        let address = self.broker.address();
        let attempt = Attempt::probing(&address.receptor, address.masker.clone(), principal, bounds, services);
        attempt.probe(self.broker.greet()).await.map(|()| Probed::Connected)
    }

    fn preview(&self, arguments: &Arguments, _: &Principal) -> Value {
        let broker = self.broker.address().shown();
        let arguments = self.renames.restore(arguments);
        match &self.action {
            Action::Pull { source, count } => json!({ "broker": broker, "pull": source, "batch": count }),
            Action::Send(sending) => {
                let verb = if sending.wants_reply { "request" } else { "publish" };
                let subject = sending.subject.fill(&arguments).ok();
                let mut preview = json!({ "broker": broker, verb: subject, "body": sending.body(arguments) });
                if !sending.exchange.is_empty() {
                    preview["exchange"] = json!(sending.exchange);
                }
                preview
            }
        }
    }

    fn consumes(&self) -> bool {
        matches!(self.action, Action::Pull { .. })
    }

    fn hints(&self) -> Hints {
        let is_request = matches!(self.action, Action::Send(Sending { wants_reply: true, .. }));
        Hints { envelopes: if is_request { Envelopes::OfWrites } else { Envelopes::Never }, ..Hints::default() }
    }

    async fn send(&self, permit: &Permit, bounds: Bounds, services: &Services) -> Result<Reply, LinkError> {
        let address = self.broker.address();
        let attempt = Attempt::new(&address.receptor, address.masker.clone(), permit, bounds, services);
        attempt.run(self.act(permit, &attempt)).await
    }
}

impl QueueLink {
    async fn act(&self, permit: &Permit, attempt: &Attempt) -> Result<Reply, Fault> {
        let sending = match &self.action {
            Action::Send(sending) => sending,
            Action::Pull { source, count } => {
                let mut batch = Batch::new(*count, attempt);
                let receipt = Some(self.broker.pull(source, &mut batch, attempt).await?);
                return Ok(Reply { receipt, ..batch.into_reply()? });
            }
        };
        let arguments = self.renames.restore(permit.arguments());
        let subject = sending.subject.fill(&arguments).map_err(|fault| Fault::Rejected(fault.problem))?;
        let id = attempt.marks.as_ref().map_or(permit.call_id(), |marks| &marks.idempotency_key);
        let mut message = Outgoing::new(id, &sending.exchange, subject, &sending.body(arguments));
        message.has_fixed_subject = sending.subject.placeholders().next().is_none();
        if !sending.wants_reply {
            return Ok(self.broker.publish(message, attempt).await?.into());
        }
        let body = self.broker.request(message, attempt).await?;
        if body.bytes.len() > attempt.bounds.reply_bytes {
            return Err(Fault::TooLarge);
        }
        attempt.allowance.admit(Size::of(&body.bytes)).await?;
        Ok(body.read(&attempt.masker()))
    }
}
