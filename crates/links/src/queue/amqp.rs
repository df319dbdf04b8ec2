//! AMQP 0-9-1. Each call has a channel of its own: opening it shows that the broker is there, and closing it gives back what was pulled.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::{
    BasicAckOptions, BasicConsumeOptions, BasicGetOptions, BasicPublishOptions, ConfirmSelectOptions,
};
use lapin::protocol::AMQPErrorKind;
use lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::uri::AMQPUri;
use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, DefaultConnectionBuilder, Error,
    ErrorKind,
};
use reach_core::Receipt;
use reach_outbound::innermost;
use secrecy::ExposeSecret;
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;

use super::Broker;
use super::messages::{Batch, Body, Incoming, Outgoing, in_base64};
use crate::address::Address;
use crate::attempt::{Attempt, Stage};
use crate::fault::Fault;
use crate::import::Found;

/// RabbitMQ's queue for replies, which needs no declaring.
const REPLIES: &str = "amq.rabbitmq.reply-to";

const PERSISTENT: u8 = 2;
const ACKNOWLEDGING_TIME: Duration = Duration::from_secs(5);

pub(super) struct Amqp {
    address: Address,
    connection: Mutex<Option<Arc<Connection>>>,
}

struct Pulled {
    channel: Channel,
    /// The tag of the last message that was kept.
    last: Option<u64>,
}

impl Amqp {
    pub(super) fn new(address: Address) -> Self {
        Self { address, connection: Mutex::default() }
    }

    async fn channel(&self) -> Result<Channel, Fault> {
        let known = self.connection.lock().await.clone();
        if let Some(connection) = &known
            && let Ok(channel) = connection.create_channel().await
        {
            return Ok(channel);
        }
        let mut slot = self.connection.lock().await;
        let is_dead = |connection: &Arc<Connection>| known.as_ref().is_some_and(|dead| Arc::ptr_eq(dead, connection));
        let connection = match slot.take() {
            // Another call has connected meanwhile.
            Some(newer) if !is_dead(&newer) => newer,
            _ => Arc::new(self.connect().await?),
        };
        *slot = Some(connection.clone());
        drop(slot);
        connection.create_channel().await.map_err(fault)
    }

    async fn connect(&self) -> Result<Connection, Fault> {
        let mut uri: AMQPUri =
            self.address.shown().parse().map_err(|_| Fault::Misconfigured("its `url` is no AMQP URL".to_owned()))?;
        if let Some(password) = self.address.password()? {
            uri.authority.userinfo.password = password;
        }
        // To most clients and their users, a URL that ends in `/` means the default virtual host.
        if uri.vhost.is_empty() {
            uri.vhost = "/".to_owned();
        }
        let pem = self.address.network.pem();
        let identity = pem.identity.as_ref().map(|(certificate, key)| OwnedIdentity::PKCS8 {
            pem: certificate.clone().into(),
            key: key.expose_secret().into(),
        });
        let tls = OwnedTLSConfig { identity, cert_chain: Some(pem.authorities.clone()).filter(|pem| !pem.is_empty()) };
        let properties = ConnectionProperties::default().with_connection_name("agent-reach".into());
        DefaultConnectionBuilder::new()
            .map_err(fault)?
            .with_uri(uri)
            .with_tls_config(tls)
            .with_properties(properties)
            .connect()
            .await
            .map_err(|error| match fault(error) {
                // 403 is the code both of a refused login and of one forbidden queue or exchange.
                Fault::Forbidden(words) => Fault::Unauthorized(words),
                other => other,
            })
    }
}

#[async_trait]
impl Broker for Amqp {
    fn address(&self) -> &Address {
        &self.address
    }

    async fn publish(&self, message: Outgoing, attempt: &Attempt) -> Result<Value, Fault> {
        let channel = self.channel().await?;
        let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
        send(&channel, &message, properties, attempt).await?;
        Ok(json!({ "id": message.id }))
    }

    async fn request(&self, message: Outgoing, attempt: &Attempt) -> Result<Body, Fault> {
        let channel = self.channel().await?;
        let options = BasicConsumeOptions { no_ack: true, ..BasicConsumeOptions::default() };
        let mut replies =
            channel.basic_consume(REPLIES.into(), "".into(), options, FieldTable::default()).await.map_err(fault)?;
        // A request that nobody has taken by the time-out must not run later.
        let properties = BasicProperties::default().with_expiration(attempt.time_left().as_millis().to_string().into());
        let properties = properties.with_reply_to(REPLIES.into()).with_correlation_id(short(&message.id)?);
        send(&channel, &message, properties, attempt).await?;
        let reply = replies.next().await.ok_or_else(|| Fault::Broken("the channel was closed".to_owned()))?;
        let reply = reply.map_err(|error| Fault::Broken(innermost(&error)))?;
        Ok(body(&reply))
    }

    async fn pull(&self, source: &str, batch: &mut Batch, attempt: &Attempt) -> Result<Box<dyn Receipt>, Fault> {
        let mut pulled = Pulled { channel: self.channel().await?, last: None };
        attempt.reach(Stage::Undoable);
        for _ in 0..batch.count {
            let next = pulled.channel.basic_get(short(source)?, BasicGetOptions::default()).await.map_err(fault)?;
            let Some(message) = next else { break };
            if !batch.push(incoming(&message, attempt)).await {
                break;
            }
            pulled.last = Some(message.delivery_tag);
        }
        Ok(Box::new(pulled))
    }

    async fn greet(&self) -> Result<(), Fault> {
        self.channel().await.map(drop)
    }

    async fn explore(&self, _: &Attempt) -> Result<Found, Fault> {
        self.channel().await.map(|_| Found::default())
    }
}

#[async_trait]
impl Receipt for Pulled {
    async fn acknowledge(self: Box<Self>) {
        let Some(last) = self.last else { return };
        // An acknowledgement gets no answer, but the closing that follows it does.
        let acknowledging = async {
            self.channel.basic_ack(last, BasicAckOptions { multiple: true }).await?;
            self.channel.close(200, "OK".into()).await
        };
        if !matches!(tokio::time::timeout(ACKNOWLEDGING_TIME, acknowledging).await, Ok(Ok(()))) {
            tracing::warn!("pulled messages could not be acknowledged, and will be delivered again");
        }
    }
}

async fn send(
    channel: &Channel,
    message: &Outgoing,
    properties: BasicProperties,
    attempt: &Attempt,
) -> Result<(), Fault> {
    channel.confirm_select(ConfirmSelectOptions::default()).await.map_err(fault)?;
    let properties = properties.with_message_id(short(&message.id)?).with_content_type(message.media_type.into());
    let exchange = short(&message.exchange)?;
    let key = short(&message.subject)?;
    let options = BasicPublishOptions { mandatory: true, immediate: false };
    attempt.reach(Stage::Sent);
    let confirming = async { channel.basic_publish(exchange, key, options, &message.body, properties).await?.await };
    match confirming.await.map_err(fault_after_sending)? {
        Confirmation::Ack(None) => Ok(()),
        Confirmation::Ack(Some(_)) => {
            let words = format!("no queue takes `{}`", message.subject);
            Err(if message.has_fixed_subject { Fault::Misconfigured(words) } else { Fault::Rejected(words) })
        }
        Confirmation::Nack(_) => {
            Err(Fault::Erred("a queue did not take the message, though another may have".to_owned()))
        }
        Confirmation::NotRequested => Err(Fault::Failed("the message was not confirmed".to_owned())),
    }
}

fn incoming<'a>(delivery: &'a Delivery, attempt: &Attempt) -> Incoming<'a> {
    let headers = delivery.properties.headers().as_ref().map(|table| members(table, attempt));
    Incoming {
        id: delivery.properties.message_id().as_ref().map(ShortString::as_str),
        subject: delivery.routing_key.as_str(),
        headers: headers.unwrap_or_default(),
        is_redelivered: delivery.redelivered,
        body: body(delivery),
    }
}

fn body(delivery: &Delivery) -> Body {
    let media_type = delivery.properties.content_type().as_ref().map(ShortString::to_string);
    Body { bytes: delivery.data.clone(), media_type }
}

fn short(text: &str) -> Result<ShortString, Fault> {
    ShortString::try_new(text).map_err(|error| Fault::Rejected(error.to_string()))
}

fn members(table: &FieldTable, attempt: &Attempt) -> Map<String, Value> {
    table.inner().iter().map(|(name, member)| (name.to_string(), value(member, attempt))).collect()
}

fn value(field: &AMQPValue, attempt: &Attempt) -> Value {
    match field {
        AMQPValue::LongString(text) if str::from_utf8(text.as_bytes()).is_err() => {
            attempt.note_flaw("A header is not valid UTF-8, and is given as its bytes in base64.".to_owned());
            in_base64(text.as_bytes(), &attempt.masker())
        }
        AMQPValue::LongString(text) => text.to_string().into(),
        AMQPValue::FieldArray(items) => items.as_slice().iter().map(|item| value(item, attempt)).collect(),
        AMQPValue::FieldTable(table) => members(table, attempt).into(),
        // Any other is serialized as its kind's name around its value.
        other => json!(other).as_object().and_then(|tagged| tagged.values().next().cloned()).unwrap_or_default(),
    }
}

fn fault(error: Error) -> Fault {
    let ErrorKind::ProtocolError(said) = error.kind() else { return Fault::Broken(innermost(&error)) };
    let words = said.get_message().to_string();
    match said.get_id() {
        403 => Fault::Forbidden(words),
        404 | 530 => Fault::Misconfigured(words),
        405 => Fault::Busy(words),
        311 | 406 => Fault::Rejected(words),
        _ => Fault::Broken(words),
    }
}

/// An error of the whole connection may be another call's, and says nothing of this call's message.
fn fault_after_sending(error: Error) -> Fault {
    match error.kind() {
        ErrorKind::ProtocolError(said) if matches!(said.kind(), AMQPErrorKind::Soft(_)) => fault(error),
        _ => Fault::Broken(innermost(&error)),
    }
}
