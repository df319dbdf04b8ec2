//! Calls as spans of a W3C trace.

use sha2::{Digest, Sha256};

/// The trace id and the span id in a `traceparent`, if it is valid.
pub fn parse(traceparent: &str) -> Option<(String, String)> {
    let mut parts = traceparent.trim().split('-');
    let version = parts.next()?;
    let trace = parts.next()?;
    let span = parts.next()?;
    let is_valid = version.len() == 2 && version != "ff" && is_id(trace, 32) && is_id(span, 16);
    is_valid.then(|| (trace.to_ascii_lowercase(), span.to_ascii_lowercase()))
}

/// The `traceparent` of a request that is made from `span`.
pub fn traceparent(trace_id: &str, span: &str) -> String {
    ["00", &trace(trace_id), span, "01"].join("-")
}

/// The 32 hexadecimal digits for a trace id, which a caller may have written in any form.
pub fn trace(trace_id: &str) -> String {
    let mut digits = trace_id.to_ascii_lowercase();
    digits.retain(|digit| digit != '-');
    if is_id(&digits, 32) { digits } else { hex::encode(&Sha256::digest(trace_id)[..16]) }
}

/// The 16 hexadecimal digits for the span of a call, or of a named part of one.
pub fn span(name: &str) -> String {
    hex::encode(&Sha256::digest(name)[..8])
}

fn is_id(text: &str, length: usize) -> bool {
    text.len() == length
        && text.bytes().all(|digit| digit.is_ascii_hexdigit())
        && text.bytes().any(|digit| digit != b'0')
}
