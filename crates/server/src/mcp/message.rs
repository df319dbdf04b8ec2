//! A client's requests, the revision of MCP that each one speaks, and the errors that they can get.

use axum::http::StatusCode;
use reach_core::Context;
use reach_core::text::clip;
use reach_jsonrpc::codes::{self, mcp};
use reach_jsonrpc::{Error, Message, Response, has_version, is_valid_id};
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
pub(super) enum McpResult {
    Call(Box<CallResult>),
    Other(Value),
}

/// A JSON-RPC error, and the HTTP status that goes with it.
pub(super) struct McpError {
    error: Box<Error>,
    pub(super) status: StatusCode,
}

impl Request {
    /// The request in `message`, or nothing if it is a notification or a response. `announced` is the HTTP header's version.
    pub(super) fn read(message: Value, announced: Option<&str>) -> Result<Option<Self>, McpError> {
        let invalid = |message: &str| Err(McpError::new(codes::INVALID_REQUEST, message));
        if !has_version(&message) {
            return invalid("Send one JSON-RPC 2.0 message at a time; batches are not supported.");
        }
        let has_outcome = message.get("result").is_some() || message.get("error").is_some();
        let reach_jsonrpc::Request { method, params, .. } = match Message::read(message) {
            Some(Message::Request(request)) if is_valid_id(&request.id) => request,
            Some(Message::Notification(_)) => return Ok(None),
            Some(Message::Response(_)) | None if has_outcome => return Ok(None),
            _ => return invalid("A request needs a `method`, and an `id` that is a string or a number."),
        };
        let is_current = is_current(&method, &params["_meta"], announced)?;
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

    pub(super) fn context(&self) -> Result<Context, McpError> {
        let Some(meta) = self.params.get("_meta") else { return Ok(Context::default()) };
        let context = input::context(&meta[CONTEXT_KEY])
            .map_err(|error| McpError::invalid_params(format!("`{CONTEXT_KEY}`: {error}.")))?;
        let parent = match context.trace_id {
            Some(_) => None,
            None => meta["traceparent"].as_str().and_then(reach_core::trace::parse),
        };
        let (trace_id, parent_span) = parent.unzip();
        Ok(Context { trace_id: context.trace_id.or(trace_id), parent_span, ..context })
    }

    pub(super) fn idempotency_key(&self) -> Result<Option<String>, McpError> {
        match &self.params["_meta"][IDEMPOTENCY_KEY] {
            Value::Null => Ok(None),
            Value::String(key) => Ok(Some(key.clone())),
            _ => Err(McpError::invalid_params(format!("`{IDEMPOTENCY_KEY}` must be a string."))),
        }
    }
}

/// Whether a request speaks the current revision, by what its `meta` declares and its HTTP header has `announced`.
fn is_current(method: &str, meta: &Value, announced: Option<&str>) -> Result<bool, McpError> {
    let declared = meta[VERSION_KEY].as_str();
    let version = match (declared, announced) {
        (Some(declared), Some(announced)) if declared != announced => {
            return Err(McpError::header_mismatch("MCP-Protocol-Version"));
        }
        // A handshake agrees on its version in the body, whatever the header says.
        (None, _) if method == "initialize" => None,
        _ => declared.or(announced),
    };
    if let Some(version) = version
        && !versions().contains(&version)
    {
        return Err(McpError::unknown_version(version));
    }
    let is_current = version == Some(CURRENT) || method == "server/discover";
    if is_current && (declared.is_none() || !meta[CAPABILITIES_KEY].is_object()) {
        let message = format!("`_meta` must hold `{VERSION_KEY}` and `{CAPABILITIES_KEY}`.");
        return Err(McpError::new(codes::INVALID_PARAMS, message));
    }
    Ok(is_current)
}

impl McpError {
    fn new(code: i64, message: impl Into<String>) -> Self {
        Self { error: Box::new(Error::new(code, clip(&message.into(), 1000))), status: StatusCode::BAD_REQUEST }
    }

    pub(super) fn with_data(mut self, data: Value) -> Self {
        self.error.data = data;
        self
    }

    pub(super) fn invalid_params(message: impl Into<String>) -> Self {
        Self { status: StatusCode::OK, ..Self::new(codes::INVALID_PARAMS, message) }
    }

    /// The message could not be read at all.
    pub(super) fn unreadable(problem: Problem) -> Self {
        let code = if problem.status.is_server_error() { codes::INTERNAL_ERROR } else { codes::PARSE_ERROR };
        Self { status: problem.status, ..Self::new(code, problem.detail) }
    }

    pub(super) fn internal(message: impl Into<String>) -> Self {
        Self { status: StatusCode::OK, ..Self::new(codes::INTERNAL_ERROR, message) }
    }

    pub(super) fn lacks_extension(name: &str) -> Self {
        Self::new(mcp::MISSING_CAPABILITY, format!("The request must declare the extension `{name}`."))
            .with_data(json!({ "requiredCapabilities": { "extensions": { name: {} } } }))
    }

    pub(super) fn header_mismatch(name: &str) -> Self {
        Self::new(mcp::HEADER_MISMATCH, format!("The header `{name}` must be there, and say what the body says."))
    }

    /// An older client would take a 404 for the end of its session.
    pub(super) fn unknown_method(request: &Request) -> Self {
        let status = if request.is_current { StatusCode::NOT_FOUND } else { StatusCode::OK };
        Self { status, ..Self::new(codes::METHOD_NOT_FOUND, format!("There is no method `{}`.", request.method)) }
    }

    fn unknown_version(version: &str) -> Self {
        Self::new(mcp::UNSUPPORTED_VERSION, "This protocol version is not supported.")
            .with_data(json!({ "supported": versions(), "requested": clip(version, 100) }))
    }
}

/// The id that a response to `message` must have.
pub(super) fn id_of(message: &Value) -> Value {
    message.get("id").filter(|id| is_valid_id(id)).cloned().unwrap_or_default()
}

pub(super) fn response(id: Value, outcome: Result<McpResult, McpError>) -> Response<McpResult> {
    Response { id, outcome: outcome.map_err(|McpError { error, .. }| *error) }
}
