//! Receptors of `type: grpc`: unary calls and server streams, with messages in protobuf's JSON form.

mod counting;
mod descriptors;
mod import;
mod schemas;
mod wire;

use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use prost::Message;
use prost_reflect::{DynamicMessage, MethodDescriptor, SerializeOptions};
use reach_catalog::{Definition, Fields, Form, Key, Keys, Receptor, ReceptorType, Shape};
use reach_core::json::Size;
use reach_core::memory::reply_weight;
use reach_core::text::bytes;
use reach_core::{
    Arguments, Bounds, Envelopes, Failure, Hints, Link, LinkError, Permit, Principal, Probed, Reply, Services, Ticket,
    Unsendable,
};
use serde_json::Value;
use tokio::time::timeout;

use self::schemas::Schemas;
use self::wire::Call;
use crate::attempt::Attempt;
use crate::fault::Fault;
use crate::http::{HTTP_KEYS, Partial, Upstream};
use crate::offers::{chosen, read_spec};
use crate::parameters::{Renames, whole};

const FORM: Form = Form {
    description: "A gRPC server.",
    keys: Keys::new(&[
        Key::new(
            "spec",
            Shape::Text,
            "The `.proto` file, a folder of them or stored descriptors, relative to `receptors/`.",
        )
        .required(),
        MAX_MESSAGES,
        Key::NETWORK,
    ]),
    shared: &[&HTTP_KEYS],
    requires: &["base_url"],
    operation_keys: Keys::new(&[
        Key::new("method", Shape::Text, "The full name of the method that the operation is pinned to."),
        MAX_MESSAGES,
    ]),
    shared_by_operations: &[&HTTP_KEYS],
    ..Form::PLAIN
};

const MAX_MESSAGES: Key =
    Key::new("max_messages", Shape::at_least(1), "The most messages that are taken from a stream.").default("100");

/// A stream is left this long before the attempt's end, so that what has come of it is not lost.
const MARGIN: Duration = Duration::from_millis(50);

pub(crate) struct Grpc;

struct GrpcLink {
    upstream: Upstream,
    method: MethodDescriptor,
    renames: Renames,
    max_messages: usize,
}

impl ReceptorType for Grpc {
    fn name(&self) -> &'static str {
        "grpc"
    }

    fn forms(&self) -> &'static [Form] {
        &[FORM]
    }

    fn define(&self, receptor: &Receptor<'_>) -> Vec<Definition> {
        let fields = receptor.fields;
        let shared = Partial::of(receptor);
        let max_messages = fields.count_or_default("max_messages");
        let pool = read_spec(receptor, descriptors::read).unwrap_or_default();
        let offers = descriptors::methods(receptor.id, &pool, |_| {});
        let schemas = Schemas::new(&pool);
        let settings = |own: Option<&Fields<'_>>| {
            let upstream = own.map_or_else(|| shared.clone(), |own| shared.overridden_by(own, receptor));
            (upstream, own.and_then(|own| own.count("max_messages")).unwrap_or(max_messages) as usize)
        };
        let define = |(id, (upstream, max_messages), method): (&str, (Partial, usize), &MethodDescriptor)| {
            let mut schema = schemas.arguments(&method.input());
            let renames = Renames::apply(&mut schema);
            // The JSON mapping also takes a field by its name in the `.proto` file.
            let spellings = method
                .input()
                .fields()
                .map(|field| (field.name().to_owned(), field.json_name().to_owned()))
                .collect::<Vec<_>>();
            let properties = &schema.root["properties"];
            let aliases = spellings
                .into_iter()
                .filter(|(own, offered)| properties.get(own).is_none() && properties.get(offered).is_some());
            let accepted = renames.0.iter().cloned().chain(aliases).collect();
            Some(Definition {
                id: id.to_owned(),
                description: schemas.description(method),
                reads: descriptors::reads(method),
                schema,
                imported: true,
                renames: accepted,
                returns: None,
                tags: Vec::new(),
                link: Box::new(GrpcLink {
                    upstream: upstream.complete(receptor.id)?,
                    method: method.clone(),
                    renames,
                    max_messages,
                }),
            })
        };
        chosen(receptor, "method", &offers, settings).into_iter().filter_map(define).collect()
    }
}

#[async_trait]
impl Link for GrpcLink {
    fn destination(&self) -> String {
        format!("{} {}", self.upstream.base_url, self.path())
    }

    async fn ready(&self, principal: &Principal, services: &Services) -> Result<(), Failure> {
        self.upstream.ready(principal, services).await
    }

    fn check(&self, arguments: &Arguments) -> Vec<Unsendable> {
        if self.encode(arguments).is_ok() {
            return Vec::new();
        }
        // The first argument that spoils those before it is to blame, such as the second of a `oneof`.
        let mut so_far = Arguments::new();
        let blame = |(name, value): (&String, &Value)| {
            so_far.insert(name.clone(), value.clone());
            let problem = self.encode(&so_far).err()?;
            Some(Unsendable {
                argument: name.clone(),
                problem,
                accepts: "a value in protobuf's JSON form, and one member of each `oneof` at most".to_owned(),
            })
        };
        arguments.iter().find_map(blame).into_iter().collect()
    }

    fn ways(&self) -> Vec<(String, Option<String>)> {
        self.upstream.ways()
    }

    fn listener(&self) -> Option<String> {
        self.upstream.listener()
    }

    async fn probe(&self, principal: &Principal, bounds: Bounds, services: &Services) -> Result<Probed, Failure> {
        self.upstream.probe(true, principal, bounds, services).await
    }

    fn preview(&self, arguments: &Arguments, principal: &Principal) -> Value {
        self.upstream.preview(&self.path(), self.message(arguments), principal)
    }

    fn hints(&self) -> Hints {
        Hints { envelopes: Envelopes::OfWrites, ..Hints::default() }
    }

    async fn send(&self, permit: &Permit, bounds: Bounds, services: &Services) -> Result<Reply, LinkError> {
        let attempt = Attempt::new(&self.upstream.receptor, self.upstream.masker(), permit, bounds, services);
        attempt.run(self.call(permit.arguments(), &attempt)).await
    }

    async fn connect(&self, ticket: &Ticket, code: &str, services: &Services) -> Result<(), Failure> {
        self.upstream.connect(ticket, code, services).await
    }
}

impl GrpcLink {
    fn path(&self) -> String {
        format!("/{}", descriptors::full_name(&self.method))
    }

    fn message(&self, arguments: &Arguments) -> Value {
        let mut members = self.renames.restore(arguments);
        if schemas::goes_whole(&self.method.input()) {
            members.shift_remove(schemas::WHOLE).unwrap_or_default()
        } else {
            members.into()
        }
    }

    fn encode(&self, arguments: &Arguments) -> Result<Vec<u8>, String> {
        let message = DynamicMessage::deserialize(self.method.input(), with_machine_numbers(self.message(arguments)));
        message.map(|message| message.encode_to_vec()).map_err(|error| error.to_string())
    }

    /// The next message of `call`, once there is memory in which to decode it.
    async fn receive(&self, call: &mut Call, attempt: &Attempt) -> Result<Option<Bytes>, Fault> {
        let Some(message) = call.next().await? else { return Ok(None) };
        let size = Size { bytes: message.len(), values: counting::values(&message, &self.method.output()) };
        attempt.allowance.admit(size).await?;
        // The library makes a tree of its own first.
        attempt.allowance.buffer(reply_weight(size) / 2).await?;
        Ok(Some(message))
    }

    /// The message as JSON; or, if it has no such form, its bytes in base64 and the reason.
    fn decode(&self, message: &[u8], attempt: &Attempt) -> (Value, Option<String>) {
        // A secret in a field of bytes could not be found once that is base64.
        let mut message = message.to_vec();
        attempt.masker().mask_bytes(&mut message);
        // A model cannot know that a field which is left out means 0 or false.
        let options = SerializeOptions::new().skip_default_fields(false);
        let decoded =
            DynamicMessage::decode(self.method.output(), message.as_slice()).map_err(|error| error.to_string());
        match decoded.and_then(|decoded| {
            decoded.serialize_with_options(serde_json::value::Serializer, &options).map_err(|error| error.to_string())
        }) {
            Ok(json) => (json, None),
            Err(why) => (
                BASE64_STANDARD.encode(message).into(),
                Some(format!("A message does not fit `spec`, and is given as protobuf in base64: {why}.")),
            ),
        }
    }

    async fn call(&self, arguments: &Arguments, attempt: &Attempt) -> Result<Reply, Fault> {
        let mut call =
            Call::start(&self.upstream, &self.path(), &self.encode(arguments).map_err(Fault::Rejected)?, attempt)
                .await?;
        if self.method.is_server_streaming() {
            return self.collect(call, attempt).await;
        }
        let first = self.receive(&mut call, attempt).await?;
        // An error that follows a reply is no refusal.
        let rest = call.next().await.map_err(|fault| match fault {
            Fault::Rejected(words) | Fault::Absent(words) | Fault::Busy(words) | Fault::Erred(words) => {
                Fault::Interrupted(words)
            }
            Fault::Unauthorized(words) | Fault::Forbidden(words) | Fault::Misconfigured(words) => {
                Fault::Interrupted(words)
            }
            other => other,
        })?;
        match (first, rest) {
            (Some(only), None) => {
                let (data, note) = self.decode(&only, attempt);
                Ok(Reply { is_partial: note.is_some(), note, ..data.into() })
            }
            _ => Err(Fault::Failed("it did not answer with exactly one message".to_owned())),
        }
    }

    /// A read that is cut short gives what has come. A write does not, since leaving its stream cancels it halfway.
    async fn collect(&self, mut call: Call, attempt: &Attempt) -> Result<Reply, Fault> {
        let mut messages = Vec::new();
        let mut is_partial = false;
        let is_read = attempt.bounds.is_read;
        let mut cut = None;
        loop {
            let next = self.receive(&mut call, attempt);
            match timeout(attempt.time_left().saturating_sub(MARGIN), next).await.unwrap_or(Err(Fault::Late)) {
                Ok(None) => break,
                Ok(Some(message)) if messages.len() < self.max_messages => {
                    messages.push(self.decode(&message, attempt))
                }
                Ok(Some(_)) => {
                    cut = Some(format!("The stream was cut at {} messages (`max_messages`).", self.max_messages))
                }
                Err(fault) if messages.is_empty() => return Err(fault),
                Err(fault @ (Fault::Late | Fault::TooLarge | Fault::TooManyValues | Fault::NoRoom(_))) if !is_read => {
                    return Err(fault);
                }
                Err(Fault::Late) => cut = Some("The stream was still open at the time-out.".to_owned()),
                Err(Fault::TooLarge) => {
                    cut = Some(format!("The stream was cut at {} (`limits.reply`).", bytes(attempt.bounds.reply_bytes)))
                }
                Err(Fault::TooManyValues) => {
                    let values = Size::limit(attempt.bounds.reply_bytes).values;
                    cut = Some(format!("The stream was cut at {values} JSON values (`limits.reply`)."));
                }
                Err(fault) => {
                    let LinkError { failure: Failure { message, .. }, delivery } =
                        fault.told(&attempt.receptor, &attempt.masker(), attempt.bounds);
                    cut = Some(format!("The stream ended early. {message}"));
                    is_partial = true;
                    if !is_read {
                        let words = format!("after {} messages: {message}", messages.len());
                        return Err(Fault::after_work_began(delivery, words));
                    }
                }
            }
            if cut.is_some() && is_read {
                break;
            }
        }
        let (messages, misfits): (Vec<_>, Vec<_>) = messages.into_iter().unzip();
        let data = Value::from_iter([("messages", Value::Array(messages)), ("truncated", cut.is_some().into())]);
        let misfit = misfits.into_iter().flatten().next();
        let is_partial = is_partial || misfit.is_some();
        Ok(Reply {
            note: cut.into_iter().chain(misfit).reduce(|first, second| format!("{first} {second}")),
            is_partial,
            ..data.into()
        })
    }
}

/// The library reads a number only as a 64-bit integer or a float, whatever digits it was written with.
fn with_machine_numbers(value: Value) -> Value {
    match value {
        Value::Number(number) => {
            let exact = whole(&number).and_then(|whole| {
                i64::try_from(whole).map(Value::from).or_else(|_| u64::try_from(whole).map(Value::from)).ok()
            });
            exact.or_else(|| number.as_f64().map(Value::from)).unwrap_or(Value::Number(number))
        }
        Value::Array(items) => items.into_iter().map(with_machine_numbers).collect(),
        Value::Object(members) => {
            members.into_iter().map(|(name, member)| (name, with_machine_numbers(member))).collect()
        }
        other => other,
    }
}
