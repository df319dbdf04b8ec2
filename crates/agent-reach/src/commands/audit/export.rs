//! `reach audit export`

use std::io::{self, Write};

use anyhow::Result;
use reach_core::json::plain;
use reach_core::{AuditQuery, AuditRecord, Store};
use serde_json::json;

use crate::output::{harmless, show_json};

const PAGE: u32 = 1000;
const PROGRESS_EVERY: usize = 100_000;

/// The fields of a record that a spreadsheet gets. JSON Lines has all of them.
const COLUMNS: [&str; 41] = [
    "seq",
    "at",
    "event",
    "call_id",
    "trace_id",
    "session",
    "caller",
    "tenant",
    "user",
    "scene",
    "receptor",
    "tool",
    "version",
    "tool_version",
    "group",
    "lookup_for",
    "fallback_for",
    "repeat_of",
    "plan",
    "step",
    "handoff_of",
    "arguments",
    "requested_arguments",
    "repairs",
    "routing",
    "rule",
    "decisions",
    "status",
    "error",
    "result",
    "result_size",
    "cost_ms",
    "queued_ms",
    "attempts",
    "degraded",
    "served_by",
    "feedback",
    "differences",
    "lost",
    "change",
    "incomplete",
];

/// The longest number that a spreadsheet shows as it is. A longer one gets scientific notation, and loses its last digits.
const SAFE_DIGITS: usize = 11;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Format {
    Jsonl,
    Csv,
}

pub(super) async fn run(store: &dyn Store, query: AuditQuery, format: Format) -> Result<()> {
    if format == Format::Csv {
        // Without the byte order mark, Excel garbles Chinese.
        write!(io::stdout(), "\u{feff}")?;
        write_row(COLUMNS)?;
    }
    let mut after = Some(query.after);
    let mut count = 0;
    while let Some(place) = after {
        let (records, next) = store.whole_records(AuditQuery { after: place, limit: PAGE, ..query.clone() }).await?;
        for record in &records {
            match format {
                Format::Jsonl => show_json(record)?,
                Format::Csv => write_row(cells(record))?,
            }
            count += 1;
            if count % PROGRESS_EVERY == 0 {
                super::progress(count as u64);
            }
        }
        after = next;
    }
    Ok(())
}

fn cells(record: &AuditRecord) -> [String; COLUMNS.len()] {
    let record = json!(record);
    COLUMNS.map(|column| if record[column].is_null() { String::new() } else { as_text(&plain(&record[column])) })
}

/// Puts `'` before what a spreadsheet would run as a formula or respell as a number, and before a `'`, so that it can be taken off again.
fn as_text(cell: &str) -> String {
    let cell = harmless(cell);
    let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠', '\'']);
    let is_respelled =
        cell.trim().parse::<f64>().is_ok_and(|number| number.to_string() != cell || cell.len() > SAFE_DIGITS);
    if is_formula || is_respelled { format!("'{cell}") } else { cell }
}

/// Writes a line of CSV. Every cell is quoted, since some locales also split a line at `;`.
fn write_row(cells: [impl AsRef<[u8]>; COLUMNS.len()]) -> Result<()> {
    let mut line = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::Always)
        .terminator(csv::Terminator::CRLF)
        .from_writer(Vec::new());
    line.write_record(cells)?;
    Ok(io::stdout().write_all(&line.into_inner()?)?)
}
