//! The context and the idempotency key that arrive in headers.
//!
//! A header wins over the body, because a proxy that sets one must not be overruled by the client behind it.

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use reach_core::json::{self, Tree};
use reach_core::{ActionRequest, Context, trace};
use serde_json::{Map, Value};

use crate::problem::Problem;

/// Each header that is read, and what it says.
pub(crate) const HEADERS: [(&str, &str); 14] = [
    ("Reach-User", "The context's `user`."),
    ("Reach-Attributes", "The context's `attributes`, as JSON."),
    ("Reach-Roles", "The context's `roles`, with commas between them."),
    ("Reach-Scene", "The context's `scene`."),
    ("Reach-Session", "The context's `session`."),
    ("Reach-Locale", "The context's `locale`."),
    ("Reach-Timezone", "The context's `timezone`."),
    ("Reach-Trace-Id", "The context's `trace_id`."),
    ("Reach-Handoff", "The context's `handoff`."),
    ("Reach-Chain", "The context's `chain`, with commas between the names."),
    ("Reach-Callback", "The context's `callback`."),
    ("traceparent", "The W3C trace and span from which the call is made."),
    ("Idempotency-Key", "The call's `idempotency_key`. `Reach-Idempotency-Key` means the same."),
    ("Prefer", "`respond-async` asks for a background call."),
];

/// How many of the first [`HEADERS`] make up the context. The rest count only where a call begins.
pub(crate) const CONTEXT_HEADERS: usize = 12;

/// What the headers of one request say.
#[derive(Debug, Default)]
pub(crate) struct Envelope {
    pub(crate) context: Context,
    idempotency_key: Option<String>,
    background: Option<bool>,
    /// The trace and the span of the HTTP request, which count only if no other trace is named.
    parent: Option<(String, String)>,
}

impl Envelope {
    pub(crate) fn read(headers: &HeaderMap) -> Result<Self, Problem> {
        let is_read = |name: &HeaderName| HEADERS.iter().any(|(own, _)| own.eq_ignore_ascii_case(name.as_str()));
        if !headers.keys().any(|name| is_read(name) || name.as_str().starts_with("reach-")) {
            return Ok(Self::default());
        }
        let text = |name: &str| single_value(headers, name);
        let attributes = text("Reach-Attributes")?.map(|text| parse_attributes(&text)).transpose();
        let handoff = text("Reach-Handoff")?.map(|count| count.trim().parse()).transpose();
        let listed = |names: String| names.split(',').map(|name| name.trim().to_owned()).collect();
        let context = Context {
            user: text("Reach-User")?,
            attributes: attributes?,
            roles: text("Reach-Roles")?.map(listed),
            scene: text("Reach-Scene")?,
            decision: None,
            session: text("Reach-Session")?,
            locale: text("Reach-Locale")?,
            timezone: text("Reach-Timezone")?,
            trace_id: text("Reach-Trace-Id")?,
            parent_span: None,
            handoff: handoff.map_err(|_| Problem::bad_request("The header `Reach-Handoff` must be a count."))?,
            chain: text("Reach-Chain")?.map(listed),
            callback: text("Reach-Callback")?,
        };
        let key = text("Reach-Idempotency-Key")?.or(text("Idempotency-Key")?);
        let prefers_async = |value: &HeaderValue| value.to_str().is_ok_and(|value| value.contains("respond-async"));
        let is_background = headers.get_all("Prefer").iter().any(prefers_async);
        Ok(Self {
            context,
            idempotency_key: key.map(|key| unquoted(&key).to_owned()),
            background: is_background.then_some(true),
            parent: text("traceparent").ok().flatten().as_deref().and_then(trace::parse),
        })
    }

    /// The envelope for a front door that has no headers, and keeps to one scene.
    pub(crate) fn of_scene(scene: Option<String>) -> Self {
        Self { context: Context { scene, ..Context::default() }, ..Self::default() }
    }

    /// Applies the headers to `request`.
    pub(crate) fn around(&self, request: ActionRequest) -> ActionRequest {
        let idempotency_key = self.idempotency_key.clone().or(request.idempotency_key);
        ActionRequest {
            idempotency_key,
            background: self.background.or(request.background),
            context: Some(self.over(request.context.unwrap_or_default())),
            ..request
        }
    }

    /// Merges the headers' context over `inner`. Roles are intersected, and the higher count of hand-offs wins.
    pub(crate) fn over(&self, inner: Context) -> Context {
        let outer = self.context.clone();
        let roles = match (outer.roles, inner.roles) {
            (Some(outer), Some(inner)) => Some(outer.into_iter().filter(|role| inner.contains(role)).collect()),
            (outer, inner) => outer.or(inner),
        };
        let own_parent = inner.trace_id.clone().zip(inner.parent_span);
        let trace_id = outer.trace_id.or(inner.trace_id).or_else(|| Some(self.parent.clone()?.0));
        let is_in_trace =
            |(of, _): &(String, String)| trace_id.as_deref().is_some_and(|id| trace::trace(id) == trace::trace(of));
        let parent_span = own_parent.into_iter().chain(self.parent.clone()).find(is_in_trace).map(|(_, span)| span);
        Context {
            user: outer.user.or(inner.user),
            attributes: outer.attributes.or(inner.attributes),
            roles,
            scene: outer.scene.or(inner.scene),
            decision: inner.decision,
            handoff: outer.handoff.max(inner.handoff),
            chain: outer.chain.or(inner.chain),
            callback: outer.callback.or(inner.callback),
            session: outer.session.or(inner.session),
            locale: outer.locale.or(inner.locale),
            timezone: outer.timezone.or(inner.timezone),
            trace_id,
            parent_span,
        }
    }
}

/// The text of a header that may be given only once.
fn single_value(headers: &HeaderMap, name: &str) -> Result<Option<String>, Problem> {
    let mut values = headers.get_all(name).iter();
    let Some(first) = values.next() else { return Ok(None) };
    match std::str::from_utf8(first.as_bytes()) {
        Ok(text) if values.next().is_none() => Ok(Some(text.to_owned())),
        _ => Err(Problem::bad_request(format!("The header `{name}` must be given once, as UTF-8 text."))),
    }
}

fn parse_attributes(text: &str) -> Result<Map<String, Value>, Problem> {
    let attributes = json::parse(text).ok().and_then(|value| Tree::from_value(value).ok());
    attributes.ok_or_else(|| Problem::bad_request("The header `Reach-Attributes` must be a JSON object."))
}

fn unquoted(key: &str) -> &str {
    key.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(key)
}
