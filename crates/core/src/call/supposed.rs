//! A call that is only supposed to have come to something, for a ruling without I/O.

use super::{Life, Phase};
use crate::{Advice, Call, Code, Data, Decision, Failure, Message, Outcome, Status, Verdict};

impl Call {
    /// The same call, as if it had this `status`, with `data` as its result.
    pub fn as_if(mut self, status: Status, data: Data, is_approved: bool) -> Self {
        let ending = |code| Phase::after(Box::new(Failure::new(code, Message::Nothing, Advice::Nothing).into()));
        let phase = match status {
            Status::Success => Phase::Ended(Box::new(Outcome { data, ..Outcome::default() })),
            Status::Pending => Phase::Held,
            Status::NeedsInput => ending(Code::InvalidArguments),
            Status::Denied => ending(Code::Forbidden),
            Status::Failed => ending(Code::UpstreamRejected),
            Status::Unknown => ending(Code::OutcomeUnknown),
        };
        self.life = Life { phase, ..Life::default() };
        self.effort.has_left = matches!(status, Status::Success | Status::Failed | Status::Unknown);
        if is_approved {
            self.decisions.push(Decision::new(Verdict::Approved, String::new(), Vec::new(), self.received_at));
        }
        self
    }
}
