//! Results and dry runs, for people.

use std::process::ExitCode;

use anyhow::Result;
use reach_core::json::plain;
use reach_core::{ActionResult, Approval, Particulars, Provenance, Question, Repair, Status, Step, WordedFailure};
use reach_engine::Rehearsal;
use serde_json::{Value, json};

use super::{on_one_line, show, show_json};

/// The exit code of a command whose call did not succeed. 1 is for the command's own failure, and 2 for its misuse.
const NO_SUCCESS: u8 = 3;

/// Shows a result, and gives the exit code that goes with it.
pub(crate) fn show_result(result: &ActionResult, as_json: bool) -> Result<ExitCode> {
    if as_json {
        show_json(result)?
    } else {
        describe(result)?
    }
    Ok(exit_code(result.status == Status::Success))
}

/// Shows a dry run, which succeeds if the call would be sent at once.
pub(crate) fn show_rehearsal(found: &Rehearsal, as_json: bool) -> Result<ExitCode> {
    if as_json {
        show_json(found)?;
    } else {
        let by = found.rule.as_ref().map(|rule| format!(", by the rule {rule}")).unwrap_or_default();
        let by = found.grant.as_ref().map_or(by, |grant| format!(", under the grant {grant}"));
        let mut lines = vec![format!("Decision: {}{by}. This was a dry run.", found.decision)];
        lines.extend(remarks(&found.repairs, found.error.as_ref(), &found.questions));
        lines.extend(found.summary.clone());
        lines.extend(found.origins.iter().map(Provenance::sentence));
        if !found.steps.is_empty() {
            lines.push(needed(&found.steps));
        }
        print(&lines, &[("Arguments: ", &found.arguments), ("Request: ", &found.request)])?;
    }
    Ok(exit_code(found.decision == "run"))
}

/// Shows what was asked of people about a call that no longer waits for them, and what they said.
pub(crate) fn show_past(approval: &Approval) -> Result<()> {
    let mut lines = vec![approval.summary.clone()];
    lines.extend(approval.particulars.iter().flat_map(background));
    print(&lines, &Vec::from_iter(approval.arguments.iter().map(|arguments| ("Arguments: ", arguments))))
}

pub(crate) fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::from(NO_SUCCESS) }
}

fn describe(result: &ActionResult) -> Result<()> {
    let ActionResult { status, tool, call_id, cost_ms, .. } = result;
    let replayed = if result.replayed { ", replayed" } else { "" };
    let mut lines = vec![format!("{}: {tool} (call {call_id}, {cost_ms} ms{replayed})", status.as_str())];
    lines.extend(remarks(&result.repairs, result.error.as_ref(), &result.questions));
    lines.extend(result.note.clone());
    lines.extend(result.trimmed.iter().map(|trimmed| trimmed.suggestion.clone()));
    lines.extend(result.location.iter().map(|location| format!("It is at {location}")));
    lines.extend(result.executor.iter().map(|executor| format!("Run by {executor}.")));
    let mut values = vec![("", &*result.data)];
    let blocks = result.content.iter().filter(|block| block["type"] != "text");
    lines.extend(
        blocks.map(|block| format!("The reply also has content of type {}, which --json shows.", block["type"])),
    );
    values.extend(result.arguments.iter().map(|arguments| ("Arguments: ", arguments)));
    if let Some(approval) = &result.approval {
        lines.extend([approval.summary.clone(), format!("It waits for a person until {:.0}.", approval.expires_at)]);
        lines.extend(approval.particulars.iter().flat_map(background));
        values.extend(approval.arguments.iter().map(|arguments| ("Arguments: ", arguments)));
        values.extend(approval.particulars.iter().map(|particulars| ("Request: ", &particulars.request)));
    }
    print(&lines, &values)
}

fn remarks(repairs: &[Repair], error: Option<&WordedFailure>, questions: &[Question]) -> Vec<String> {
    let mut lines = Vec::new();
    for repair in repairs {
        lines.push(format!("Repaired {}: {} -> {} ({})", repair.field, repair.from, repair.to, repair.reason));
    }
    if let Some(error) = error {
        lines.push(format!("{}: {}", error.code, error.message));
        lines.push(error.suggestion.clone());
        lines.extend(error.url.clone());
    }
    for question in questions {
        lines.push(format!("  {}: {} {}", question.field, question.problem, question.question));
    }
    lines
}

/// Who asks, why, and who must agree.
fn background(about: &Particulars) -> Vec<String> {
    let labelled = [
        ("Asked by", Some(&about.caller)),
        ("For", about.user.as_ref()),
        ("The user said", about.words.as_ref()),
        ("Rule", about.rule.as_ref()),
    ];
    let mut lines = Vec::new();
    for (label, text) in labelled {
        if let Some(text) = text {
            lines.push(format!("{label}: {text}"));
        }
    }
    lines.extend(about.origins.iter().map(Provenance::sentence));
    lines.push(needed(&about.steps));
    lines.extend(about.escalated_to.iter().map(|role| format!("Escalated to: {role}")));
    for decision in &about.decisions {
        let lapsed = if decision.lapsed { ", which has lapsed" } else { "" };
        lines.push(format!("So far: {} by {}{lapsed}", plain(&json!(decision.verdict)), decision.by));
    }
    if about.edition > 0 {
        lines.push(format!("It has changed since it was first held. This is its edition {}.", about.edition));
    }
    lines
}

fn needed(steps: &[Step]) -> String {
    let step = |step: &Step| {
        step.role.as_ref().map_or_else(|| "any approver".to_owned(), |role| format!("{} of {role}", step.quorum))
    };
    format!("Needs: {}", steps.iter().map(step).collect::<Vec<_>>().join(", then "))
}

fn print(lines: &[String], values: &[(&str, &Value)]) -> Result<()> {
    for line in lines {
        show(on_one_line(line))?;
    }
    for (label, value) in values {
        if !value.is_null() {
            show(format!("{label}{value:#}"))?;
        }
    }
    Ok(())
}
