//! Writes to the terminal. Text from a model or an upstream is shown, and never acts on it.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use reach_core::{ActionResult, Status, json};
use serde::Serialize;
use tabwriter::TabWriter;

/// The exit code of a command whose call did not succeed. 1 is for the command's own failure, and 2 for its misuse.
const NO_SUCCESS: u8 = 3;

/// A result, on stdout.
pub(crate) fn show(text: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout().lock(), "{}", harmless(&text.to_string()))?)
}

/// A remark or progress, on stderr.
pub(crate) fn tell(text: impl Display) {
    _ = writeln!(io::stderr().lock(), "{}", harmless(&text.to_string()));
}

/// One line of JSON. The escapes that make it harmless are JSON's own.
pub(crate) fn show_json(value: &impl Serialize) -> Result<()> {
    show(json::compact(value))
}

pub(crate) fn show_table<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Result<()> {
    let mut table = TabWriter::new(Vec::new());
    for row in [heading.map(str::to_owned)].into_iter().chain(rows) {
        writeln!(table, "{}", row.map(|cell| on_one_line(&cell)).join("\t"))?;
    }
    String::from_utf8(table.into_inner()?)?.lines().try_for_each(|line| show(line.trim_end()))
}

/// Shows a result, and gives the exit code that goes with it.
pub(crate) fn show_result(result: &ActionResult, as_json: bool) -> Result<ExitCode> {
    if as_json {
        show_json(result)?
    } else {
        show(describe(result).join("\n"))?
    }
    Ok(if result.status == Status::Success { ExitCode::SUCCESS } else { ExitCode::from(NO_SUCCESS) })
}

/// `text` with control characters, and those that hide or reorder text, written as escapes. Line breaks stay.
pub(crate) fn harmless(text: &str) -> String {
    let is_harmful = |c: char| {
        (c.is_control() && c != '\n')
            || matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut shown = String::with_capacity(text.len());
    text.chars()
        .for_each(|c| if is_harmful(c) { shown.push_str(&format!("\\u{:04x}", u32::from(c))) } else { shown.push(c) });
    shown
}

/// A line break in a value could pass for a line of the gateway's own.
fn on_one_line(text: &str) -> String {
    harmless(text).replace('\n', "\\n")
}

fn describe(result: &ActionResult) -> Vec<String> {
    let replayed = if result.replayed { ", replayed" } else { "" };
    let mut lines = vec![format!(
        "{}: {} (call {}, {} ms{replayed})",
        result.status.as_str(),
        result.tool,
        result.call_id,
        result.cost_ms
    )];
    lines.extend(
        result
            .repairs
            .iter()
            .map(|repair| format!("Repaired {}: {} -> {} ({})", repair.field, repair.from, repair.to, repair.reason)),
    );
    lines.extend(
        result.error.iter().flat_map(|error| [format!("{}: {}", error.code, error.message), error.suggestion.clone()]),
    );
    lines.extend(
        result
            .questions
            .iter()
            .map(|question| format!("  {}: {} {}", question.field, question.problem, question.question)),
    );
    lines.extend(
        result.note.clone().into_iter().chain(result.trimmed.as_ref().map(|trimmed| trimmed.suggestion.clone())),
    );
    lines.extend(
        result
            .approval
            .iter()
            .map(|approval| format!("{} It waits for a person until {:.0}.", approval.summary, approval.expires_at)),
    );
    let mut lines: Vec<String> = lines.iter().map(|line| on_one_line(line)).collect();
    let to_approve =
        result.approval.as_ref().and_then(|approval| approval.arguments.as_ref().zip(approval.request.as_ref()));
    lines.extend(to_approve.map(|(arguments, request)| format!("Arguments: {arguments:#}\nRequest: {request:#}")));
    lines.extend((!result.data.is_null()).then(|| format!("{:#}", result.data)));
    lines
}
