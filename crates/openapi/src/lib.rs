//! Turns a Swagger 2.0 or OpenAPI 3 document into operations: a flat schema of arguments, and a
//! template that says where on the wire each one goes.
//!
//! The document is walked as plain JSON, so that one odd field never sinks the rest. This crate
//! opens no file and no connection.

mod adopt;
mod anchors;
mod api;
mod body;
mod bundle;
mod choices;
mod cycles;
mod discriminator;
mod document;
mod files;
mod flatten;
mod identifiers;
mod inheritance;
mod inputs;
mod keywords;
mod layouts;
mod patterns;
mod schemas;
mod security;
mod servers;
mod template;
#[cfg(test)]
mod testing;

pub use adopt::{adopt, adopt_arguments};
pub use api::{Api, Operation, Options, Skipped};
pub use bundle::bundle;
pub use document::NotOpenApi;
pub use files::{file_schema, with_files};
pub use security::{Credential, Scheme};
pub use template::{
    Body, Encoding, Field, Layout, Parameter, Place, Route, Source, Style, Template, is_reserved_header,
};
