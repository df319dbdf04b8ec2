//! JSON-RPC messages, and which revision of MCP each one speaks.

use axum::http::StatusCode;
use reach_core::Context;
use reach_core::text::clip;
use serde::Serialize;
use serde_json::{Value, json};

use super::results::CallResult;
use crate::input;
use crate::problem::Problem;

/// The revision in which each request stands alone.
pub(super) const CURRENT: &str = "2026-07-28";

/// The revisions that open with `initialize`, newest first.
pub(super) const HANDSHAKE_VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

pub(super) const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
pub(crate) const CONTEXT_KEY: &str = "io.agent-reach/context";
pub(crate) const IDEMPOTENCY_KEY: &str = "io.agent-reach/idempotencyKey";

pub(super) fn versions() -> Vec<&'static str> {
    [CURRENT].into_iter().chain(HANDSHAKE_VERSIONS).collect()
}

/// A message that is owed an answer.
pub(super) struct Request {
    pub(super) method: String,
    pub(super) params: Value,
    pub(super) is_current: bool,
}

/// The `result` of a request.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Answer {
    Call(Box<CallResult>),
    Other(Value),
}

#[derive(Serialize)]
pub(super) struct Response {
    jsonrpc: &'static str,
    id: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Answer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Fault>,
}

/// A JSON-RPC error, and the HTTP status that goes with it.
#[derive(Serialize)]
pub(super) struct Fault {
    pub(super) code: i32,
    pub(super) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) data: Option<Value>,
    #[serde(skip)]
    pub(super) status: StatusCode,
}

impl Request {
    /// The request in `message`, or nothing if it is a notification or a response. `announced` is the HTTP header's version.
    pub(super) fn read(mut message: Value, announced: Option<&str>) -> Result<Option<Self>, Fault> {
        let invalid = |message: &str| Err(Fault::new(-32600, message));
        if message["jsonrpc"] != "2.0" {
            return invalid("Send one JSON-RPC 2.0 message at a time; batches are not supported.");
        }
        let method = match (message["method"].as_str(), message.get("id")) {
            (Some(method), Some(Value::String(_) | Value::Number(_))) => method.to_owned(),
            (Some(_), None) => return Ok(None),
            (None, _) if message.get("result").or(message.get("error")).is_some() => return Ok(None),
            _ => return invalid("A request needs a `method`, and an `id` that is a string or a number."),
        };
        let params = message["params"].take();
        let (declared, capabilities) = (params["_meta"][VERSION_KEY].as_str(), &params["_meta"][CAPABILITIES_KEY]);
        if declared.zip(announced).is_some_and(|(declared, announced)| declared != announced) {
            return Err(Fault::header_mismatch("MCP-Protocol-Version"));
        }
        let is_current = match declared.or(announced).filter(|_| declared.is_some() || method != "initialize") {
            Some(version) if !versions().contains(&version) => return Err(Fault::unknown_version(version)),
            version => version == Some(CURRENT) || method == "server/discover",
        };
        if is_current && (declared.is_none() || !capabilities.is_object()) {
            return Err(Fault::new(-32602, format!("`_meta` must hold `{VERSION_KEY}` and `{CAPABILITIES_KEY}`.")));
        }
        Ok(Some(Self { method, params, is_current }))
    }

    /// An empty `elicitation` stands for forms alone.
    pub(super) fn takes_forms(&self) -> bool {
        let modes = self.params["_meta"][CAPABILITIES_KEY]["elicitation"].as_object();
        self.is_current && modes.is_some_and(|modes| modes.is_empty() || modes.contains_key("form"))
    }

    pub(super) fn has_extension(&self, name: &str) -> bool {
        self.is_current && self.params["_meta"][CAPABILITIES_KEY]["extensions"][name].is_object()
    }

    pub(super) fn progress_token(&self) -> Option<&Value> {
        self.params["_meta"].get("progressToken").filter(|token| token.is_string() || token.is_number())
    }

    pub(super) fn context(&self) -> Result<Context, Fault> {
        let Some(meta) = self.params.get("_meta") else { return Ok(Context::default()) };
        let context = input::context(&meta[CONTEXT_KEY])
            .map_err(|error| Fault::invalid_params(format!("`{CONTEXT_KEY}`: {error}.")))?;
        let parent =
            meta["traceparent"].as_str().and_then(reach_core::trace::parse).filter(|_| context.trace_id.is_none());
        let (trace_id, parent_span) = parent.unzip();
        Ok(Context { trace_id: context.trace_id.or(trace_id), parent_span, ..context })
    }

    pub(super) fn idempotency_key(&self) -> Result<Option<String>, Fault> {
        serde_json::from_value(self.params["_meta"][IDEMPOTENCY_KEY].clone())
            .map_err(|_| Fault::invalid_params(format!("`{IDEMPOTENCY_KEY}` must be a string.")))
    }
}

impl Fault {
    fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: clip(&message.into(), 1000), data: None, status: StatusCode::BAD_REQUEST }
    }

    pub(super) fn invalid_params(message: impl Into<String>) -> Self {
        Self { status: StatusCode::OK, ..Self::new(-32602, message) }
    }

    /// The message could not be read at all.
    pub(super) fn unreadable(problem: Problem) -> Self {
        Self { status: problem.status, ..Self::new(-32700, problem.detail) }
    }

    pub(super) fn internal(message: impl Into<String>) -> Self {
        Self { status: StatusCode::OK, ..Self::new(-32603, message) }
    }

    pub(super) fn lacks_extension(name: &str) -> Self {
        Self {
            data: Some(json!({ "requiredCapabilities": { "extensions": { name: {} } } })),
            ..Self::new(-32021, format!("The request must declare the extension `{name}`."))
        }
    }

    pub(super) fn header_mismatch(name: &str) -> Self {
        Self::new(-32020, format!("The header `{name}` must be there, and say what the body says."))
    }

    /// An older client would take a 404 for the end of its session.
    pub(super) fn unknown_method(request: &Request) -> Self {
        let status = if request.is_current { StatusCode::NOT_FOUND } else { StatusCode::OK };
        Self { status, ..Self::new(-32601, format!("There is no method `{}`.", request.method)) }
    }

    fn unknown_version(version: &str) -> Self {
        Self {
            data: Some(json!({ "supported": versions(), "requested": clip(version, 100) })),
            ..Self::new(-32022, "This protocol version is not supported.")
        }
    }
}

/// The id that an answer to `message` must have.
pub(super) fn id_of(message: &Value) -> Value {
    message.get("id").filter(|id| id.is_string() || id.is_number()).cloned().unwrap_or_default()
}

pub(super) fn response(id: Value, answer: Result<Answer, Fault>) -> Response {
    let (result, error) = answer.map_or_else(|fault| (None, Some(fault)), |answer| (Some(answer), None));
    Response { jsonrpc: "2.0", id, result, error }
}
