//! What people are asked about a call, and what they say. These are part of the store's format.

use std::ops::Not;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::clock::Moment;
use crate::{Bilingual, Language, Message, json};

/// What an approval binds, and how it is sought.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hold {
    /// Who wants to do what, in English.
    pub summary: String,
    /// The same in Chinese. Format 1 has none.
    pub chinese_summary: Option<String>,
    /// The same without sensitive values, for those who may not see them. Format 1 has none.
    pub discreet_summary: Option<Bilingual>,
    /// A digest of the looked-up facts in the summary, if it has any.
    pub facts: Option<String>,
    /// Exactly what will be sent, with credentials masked.
    #[serde(deserialize_with = "json::exact")]
    pub request: Value,
    /// How often those facts or the arguments have changed since the call was first held.
    pub edition: u32,
    /// When the call lapses.
    pub expires_at: Timestamp,
    /// Who must agree, in order.
    pub steps: Vec<Step>,
    /// The names of the chains that those steps come from.
    pub chains: Vec<String>,
    /// Set if the user's own answer is enough, and the caller may pass it on.
    pub confirm_token: Option<String>,
    /// When the present step began to wait, if not when the call arrived.
    pub turn_began_at: Option<Timestamp>,
    /// How often approvers are reminded, if at all.
    pub remind_every: Option<Duration>,
    /// Who may stand in for a step that waits too long.
    pub escalations: Vec<Escalation>,
}

/// A role that is asked too, once a step has waited long enough.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Escalation {
    /// The step's role.
    pub from: Option<String>,
    /// The role whose people may then take that step.
    pub to: String,
    /// How long the step waits before that.
    pub after: Duration,
    /// That time has come.
    pub is_in_force: bool,
}

impl Hold {
    /// The summary for a reader of `language`.
    pub fn summary_in(&self, language: Language) -> &str {
        language.pick(&self.summary, self.chinese_summary.as_ref().unwrap_or(&self.summary))
    }

    /// The same without sensitive values. Nobody can tell where those stand in a summary from format 1.
    pub fn discreet_summary_in(&self, language: Language) -> Option<&str> {
        self.discreet_summary.as_ref().map(|summary| summary.in_language(language))
    }

    /// The role that may stand in for `step` by now, if any.
    pub fn stand_in_for(&self, step: &Step) -> Option<&str> {
        Escalation::stand_in_for(step, &self.escalations)
    }
}

impl Escalation {
    /// The role that may stand in for `step` by now, under any of these `escalations`.
    pub fn stand_in_for<'a>(step: &Step, escalations: &'a [Self]) -> Option<&'a str> {
        let escalation = escalations.iter().find(|escalation| escalation.from == step.role)?;
        escalation.is_in_force.then_some(&escalation.to)
    }
}

/// One step of an approval.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// The role that the people must have; without one, any approver will do.
    pub role: Option<String>,
    /// How many of them must agree.
    pub quorum: usize,
}

impl Step {
    /// One person who may approve the tool.
    pub const ANY_APPROVER: Self = Self { role: None, quorum: 1 };
}

/// A person's word on a call that is held or in doubt.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    /// What they say.
    pub verdict: Verdict,
    /// The person's name.
    pub by: String,
    /// The names of their roles.
    pub roles: Vec<String>,
    /// The agent that passed the answer on, if it is the user's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relayed_by: Option<String>,
    /// When they answered.
    #[schemars(with = "Moment")]
    pub at: Timestamp,
    /// Why, in their words.
    pub reason: Option<String>,
    /// The channel in whose message they pressed a button, if they did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub channel: Option<String>,
    /// The id of their grant, if they approved the call beforehand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<String>,
    /// It is an approval that no longer counts, because the arguments or the facts have changed since.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub lapsed: bool,
}

impl Decision {
    /// One without a reason, given in person.
    pub fn new(verdict: Verdict, by: String, roles: Vec<String>, at: Timestamp) -> Self {
        Self { verdict, by, roles, relayed_by: None, at, reason: None, channel: None, grant: None, lapsed: false }
    }

    /// Who said what, in a sentence.
    pub fn sentence(&self) -> Message {
        let by = self.by.clone();
        match self.verdict {
            Verdict::Approved => Message::ApprovedBy { by },
            Verdict::Rejected => Message::RejectedBy { by },
            Verdict::Corrected => Message::CorrectedBy { by },
            Verdict::Cancelled => Message::Withdrawn { by },
            Verdict::TookEffect => Message::SaidItTookEffect { by },
            Verdict::NoEffect => Message::SaidItHadNoEffect { by },
        }
    }

    /// Whether it is an approval that still counts.
    pub fn is_standing_approval(&self) -> bool {
        self.verdict == Verdict::Approved && !self.lapsed
    }
}

/// What can be said of a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The call may run.
    Approved,
    /// It may not.
    Rejected,
    /// Its arguments are changed.
    Corrected,
    /// It is withdrawn.
    Cancelled,
    /// It was in doubt, and did take effect.
    TookEffect,
    /// It was in doubt, and did not.
    NoEffect,
}
