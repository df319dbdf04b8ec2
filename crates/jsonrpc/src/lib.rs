//! The messages of JSON-RPC 2.0, for the MCP and A2A front doors and links.
//!
//! A message is read from a value that `reach_core::json::parse` has made, so its parts stay just as they were written.
//! Reading is lenient, since many upstreams bend the rules. A front door also checks [`has_version`] and [`is_valid_id`].

pub mod codes;
#[cfg(test)]
mod tests;

use std::fmt;

use reach_core::json::plain;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

const VERSION: &str = "2.0";

/// Any message. A batch is none.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Message {
    /// It has a method and an id.
    Request(Request),
    /// It has a method and no id.
    Notification(Notification),
    /// It has no method.
    Response(Response),
}

/// A message that is owed a response.
#[derive(Debug)]
pub struct Request {
    /// What the response must repeat.
    pub id: Value,
    /// What is asked for.
    pub method: String,
    /// Null if there are none.
    pub params: Value,
}

/// A message that is owed no response.
#[derive(Debug)]
pub struct Notification {
    /// What is told.
    pub method: String,
    /// Null if there are none.
    pub params: Value,
}

/// The response to a request.
#[derive(Debug)]
pub struct Response<T = Value> {
    /// That of the request, or null if it could not be read.
    pub id: Value,
    /// The `result` or the `error`. A response that has neither is read as a null result.
    pub outcome: Result<T, Error>,
}

/// The `error` of a response.
#[derive(Debug, Serialize)]
pub struct Error {
    /// An integer, unless a peer has broken the rules.
    code: Value,
    /// What went wrong, in words.
    pub message: String,
    /// Null if there are no details.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

/// Whether `message` says that it is JSON-RPC 2.0.
pub fn has_version(message: &Value) -> bool {
    message["jsonrpc"] == VERSION
}

/// Whether `id` is one by which a response can be matched with its request.
pub fn is_valid_id(id: &Value) -> bool {
    id.is_string() || id.is_number()
}

impl Message {
    /// The message in `value`. There is none unless that is an object, whose `method` is a string if it has one.
    pub fn read(value: Value) -> Option<Self> {
        let Value::Object(mut members) = value else { return None };
        let method = match members.swap_remove("method") {
            Some(Value::String(method)) => method,
            Some(_) => return None,
            None => return Some(Self::Response(Response::from_members(members))),
        };
        let params = take(&mut members, "params");
        Some(match members.swap_remove("id") {
            Some(id) => Self::Request(Request { id, method, params }),
            None => Self::Notification(Notification { method, params }),
        })
    }
}

impl Request {
    /// A request for `method`.
    pub fn new(id: impl Into<Value>, method: &str, params: Value) -> Self {
        Self { id: id.into(), method: method.to_owned(), params }
    }
}

impl Notification {
    /// A notification of `method`.
    pub fn new(method: &str, params: Value) -> Self {
        Self { method: method.to_owned(), params }
    }
}

impl Response {
    /// The response in `value`, where nothing else can be expected. There is none unless that is an object.
    pub fn read(value: Value) -> Option<Self> {
        let Value::Object(members) = value else { return None };
        Some(Self::from_members(members))
    }

    fn from_members(mut members: Map<String, Value>) -> Self {
        let outcome = match take(&mut members, "error") {
            Value::Null => Ok(take(&mut members, "result")),
            error => Err(Error::read(&error)),
        };
        Self { id: take(&mut members, "id"), outcome }
    }
}

impl<T> Response<T> {
    /// Its error's code, if it has one.
    pub fn error_code(&self) -> Option<i64> {
        self.outcome.as_ref().err()?.code()
    }
}

impl Error {
    /// An error without details. `code` is one of [`codes`].
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), data: Value::Null }
    }

    /// Its code, if that is an integer.
    pub fn code(&self) -> Option<i64> {
        self.code.as_i64()
    }

    fn read(error: &Value) -> Self {
        Self { code: error["code"].clone(), message: plain(&error["message"]), data: error["data"].clone() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} (error {})", self.message, self.code)
    }
}

impl Serialize for Request {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_call(Some(&self.id), &self.method, &self.params, serializer)
    }
}

impl Serialize for Notification {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_call(None, &self.method, &self.params, serializer)
    }
}

impl<T: Serialize> Serialize for Response<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut members = serializer.serialize_map(None)?;
        members.serialize_entry("jsonrpc", VERSION)?;
        members.serialize_entry("id", &self.id)?;
        match &self.outcome {
            Ok(result) => members.serialize_entry("result", result)?,
            Err(error) => members.serialize_entry("error", error)?,
        }
        members.end()
    }
}

/// Writes a request, or without an `id` a notification.
fn serialize_call<S: Serializer>(
    id: Option<&Value>,
    method: &str,
    params: &Value,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut members = serializer.serialize_map(None)?;
    members.serialize_entry("jsonrpc", VERSION)?;
    if let Some(id) = id {
        members.serialize_entry("id", id)?;
    }
    members.serialize_entry("method", method)?;
    if !params.is_null() {
        members.serialize_entry("params", params)?;
    }
    members.end()
}

/// Takes the member `name` out, or gives null.
fn take(members: &mut Map<String, Value>, name: &str) -> Value {
    members.swap_remove(name).unwrap_or_default()
}
