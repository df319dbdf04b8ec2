//! What the record tells: scores, stories, findings, and settings that would fit the traffic better.
//!
//! It reads a store that has been indexed, and neither changes nor sends anything.

mod counting;
pub mod drift;
mod findings;
mod health;
mod listing;
pub mod proposals;
mod score;
mod story;
pub mod tuning;

pub use counting::{Period, Series};
pub use findings::{Finding, Severity, findings};
pub use health::{Health, Shadows, ToolReport, VersionHealth, health_by_tool};
pub use listing::{CallPage, Class, Selection};
pub use score::{Bottleneck, Row, Score};
pub use story::{Audience, Ending, Happening, Moment, Story, replay_timeline, timeline, with_content, with_replays};
