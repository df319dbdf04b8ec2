//! Tells others what happens: the audit log, and approvers. It knows no front door.

mod notifier;
mod post;
mod recorder;

pub use notifier::Notifier;
pub use post::Post;
pub use recorder::Recorder;
