//! Sentences as data. A failure holds a [`Message`] and an [`Advice`] with their parts, and is put into words only
//! when somebody reads it, in that reader's language.
//!
//! To add a sentence, add a line to `wording/messages.rs` or `wording/advice.rs`.

mod advice;
mod language;
mod messages;
mod parts;
mod table;

pub use advice::Advice;
pub use language::{Bilingual, Language};
pub use messages::Message;
pub use parts::{Closed, Quote, Reason};
