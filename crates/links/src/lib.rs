//! One module per protocol: its settings, its discovery and its sending. None knows of policy.

mod http;
pub mod openapi;

use reach_catalog::ReceptorType;

/// Every value that a receptor's `type` can have.
pub const TYPES: &[&dyn ReceptorType] = &[&http::Written, &openapi::Imported];
