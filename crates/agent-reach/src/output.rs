//! Writes to the terminal. Text from a model or an upstream is shown, and never acts on it.

mod calls;

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use reach_core::json;
use serde::Serialize;
use tabwriter::TabWriter;

pub(crate) use calls::{exit_code, show_past, show_rehearsal, show_result};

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
    for line in String::from_utf8(table.into_inner()?)?.lines() {
        show(line.trim_end())?;
    }
    Ok(())
}

/// `text` with control characters, and those that hide or reorder text, written as escapes. Line breaks stay.
pub(crate) fn harmless(text: &str) -> String {
    let is_harmful = |c: char| {
        (c.is_control() && c != '\n')
            || matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_harmful(c) {
            shown.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Like [`harmless`], but line breaks are escaped too, since one in a value could pass for a line of the gateway's own.
pub(crate) fn on_one_line(text: &str) -> String {
    harmless(text).replace('\n', "\\n")
}
