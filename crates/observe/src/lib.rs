//! Tells others what happens: the audit log, metrics, sinks and approvers. It knows no front door.

mod metrics;
mod notifier;
mod otlp;
mod post;
mod recorder;
mod sinks;

pub use metrics::{Metrics, Readings};
pub use notifier::Notifier;
pub use post::Post;
pub use recorder::Recorder;
pub use sinks::Sinks;
