//! What a notice says, in its reader's language and in no platform's form yet.

use jiff::tz::TimeZone;
use reach_catalog::Settings;
use reach_core::text::clip;
use reach_core::{Call, Code, Hold, Language, State, Status, Step};
use serde::{Deserialize, Serialize};

use crate::press::button_value;

/// Fits the smallest block of text that is used on any platform.
const SUMMARY_LENGTH: usize = 2000;

/// How many of the latest decisions are named.
const DECISIONS: usize = 5;

/// Why approvers are told of a call. This is part of the store's format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    /// It is their turn.
    #[default]
    Request,
    /// It still is.
    Reminder,
    /// It has been somebody else's for too long.
    Escalation,
}

/// A notice. It has no sensitive value, and nothing of a result.
#[derive(Debug, Serialize)]
pub struct Bulletin {
    /// How the call stands. It has only the gateway's own words and the tool's name.
    pub(crate) heading: String,
    pub(crate) summary: String,
    /// Who has said what, and whose turn it is until when.
    pub(crate) progress: String,
    /// The call's card in the console.
    pub(crate) url: String,
    /// What its buttons stand for, while it can be decided from here.
    pub(crate) button_value: Option<String>,
    #[serde(skip)]
    pub(crate) language: Language,
}

impl Bulletin {
    /// The notice that `call` waits for `step`.
    pub fn asking(
        settings: &Settings,
        language: Language,
        call: &Call,
        step: Option<&Step>,
        occasion: Occasion,
    ) -> Self {
        let heading = match occasion {
            Occasion::Request => language.pick("Approval needed", "待审批"),
            Occasion::Reminder => language.pick("Still waiting for approval", "仍在等待审批"),
            Occasion::Escalation => language.pick("Escalated for approval", "审批已升级"),
        };
        let mut bulletin = Self::with_heading(heading, settings, language, call);
        if let Some(hold) = call.hold() {
            bulletin.progress += &waiting(settings, language, hold, step);
            bulletin.button_value = Some(button_value(&call.id, hold.edition));
        }
        bulletin
    }

    /// What such a notice says once its `call` has moved on.
    pub fn outdated(settings: &Settings, language: Language, call: &Call) -> Self {
        let (english, chinese) = match (call.status(), call.error().map(|error| error.code)) {
            (Status::Pending, _) if call.state() == State::Held => ("This notice is out of date", "此通知已过时"),
            (Status::Pending, _) => ("Approved, and running", "已批准，正在执行"),
            (Status::Success, _) => ("Done", "已完成"),
            (Status::Unknown, _) => ("It may or may not have taken effect", "无法确定是否生效"),
            (_, Some(Code::Rejected)) => ("Rejected", "已拒绝"),
            (_, Some(Code::Expired)) => ("Expired, and not sent", "已过期，未发送"),
            (_, Some(Code::Cancelled)) => ("Withdrawn", "已撤回"),
            (Status::Failed, _) => ("Failed", "执行失败"),
            (Status::Denied | Status::NeedsInput, _) => ("Denied, and not sent", "已被禁止，未发送"),
        };
        Self::with_heading(language.pick(english, chinese), settings, language, call)
    }

    fn with_heading(heading: &str, settings: &Settings, language: Language, call: &Call) -> Self {
        let summary = call.hold().and_then(|hold| hold.discreet_summary_in(language));
        let standing: Vec<_> = call.decisions.iter().filter(|decision| !decision.lapsed).collect();
        let latest = &standing[standing.len().saturating_sub(DECISIONS)..];
        let said = latest.iter().map(|decision| decision.sentence().in_language(language) + language.pick(" ", ""));
        Self {
            heading: format!("{heading}{}{}", language.pick(": ", "："), call.tool),
            summary: clip(summary.filter(|text| !text.trim().is_empty()).unwrap_or(&call.tool), SUMMARY_LENGTH),
            progress: said.collect(),
            url: settings.approval_url(&call.id),
            button_value: None,
            language,
        }
    }

    /// The summary, and the progress below it.
    pub(crate) fn text(&self) -> String {
        format!("{}\n\n{}", self.summary, self.progress).trim_end().to_owned()
    }

    pub(crate) fn open_label(&self) -> &'static str {
        self.language.pick("Open in the console", "在控制台中打开")
    }

    pub(crate) fn approve_label(&self) -> &'static str {
        self.language.pick("Approve", "批准")
    }

    pub(crate) fn reject_label(&self) -> &'static str {
        self.language.pick("Reject", "拒绝")
    }
}

fn waiting(settings: &Settings, language: Language, hold: &Hold, step: Option<&Step>) -> String {
    let mut who =
        step.and_then(|step| step.role.clone()).unwrap_or(language.pick("any approver", "任一审批人").to_owned());
    if let Some(quorum) = step.map(|step| step.quorum).filter(|quorum| *quorum > 1) {
        who += &format!(" × {quorum}");
    }
    if let Some(stand_in) = step.filter(|step| step.role.is_some()).and_then(|step| hold.stand_in_for(step)) {
        who += &format!(" {} {stand_in}", language.pick("or", "或"));
    }
    let zone = settings.zone.clone().unwrap_or(TimeZone::UTC);
    let until = format!(
        "{} {}",
        zone.to_datetime(hold.expires_at).strftime("%Y-%m-%d %H:%M"),
        zone.iana_name().unwrap_or("UTC")
    );
    language.pick(format!("It waits for {who} until {until}."), format!("等待 {who} 审批，截止 {until}。"))
}
