//! Writes a receptor file, and changes one line by line, so that a person's comments and layout stay.

use reach_catalog::document;
use serde_json::{Map, Value, json};

/// A receptor file's text, beside the value that it should have.
pub(crate) struct ReceptorFile {
    lines: Vec<String>,
    line_end: &'static str,
    is_json: bool,
    pub(crate) value: Value,
}

impl ReceptorFile {
    pub(crate) fn new() -> Self {
        let lines = vec!["# Edit levels and wording here: importing again keeps them.".to_owned()];
        Self { lines, line_end: "\n", is_json: false, value: json!({}) }
    }

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        Ok(Self {
            value: document::parse(text).map_err(|fault| fault.to_string())?,
            is_json: serde_json::from_str::<Value>(text).is_ok(),
            line_end: if text.contains("\r\n") { "\r\n" } else { "\n" },
            lines: text.lines().map(str::to_owned).collect(),
        })
    }

    /// Sets a key of the receptor itself, whose value fits on one line.
    pub(crate) fn set(&mut self, key: &str, value: Value) {
        if self.value[key] == value {
            return;
        }
        let line = format!("{key}: {}", inline(&value, false));
        match self.line_of(key) {
            Some(at) => self.lines[at] = line,
            None => self.lines.insert(self.line_of("operations").unwrap_or(self.lines.len()), line),
        }
        self.value[key] = value;
    }

    /// Points the operation at `index` to the route that it has moved to.
    pub(crate) fn move_operation(&mut self, index: usize, route: &str) {
        let entry = &mut self.value["operations"][index]["route"];
        let is_its_line = |line: &&mut String| {
            line.split_once("route:").is_some_and(|(_, rest)| document::parse(rest).is_ok_and(|old| old == *entry))
        };
        if let Some(line) = self.lines.iter_mut().find(is_its_line) {
            *line =
                format!("{}route: {}", line.split("route:").next().unwrap_or_default(), inline(&route.into(), false));
        }
        *entry = route.into();
    }

    pub(crate) fn add_operations(&mut self, entries: Vec<Map<String, Value>>) {
        if entries.is_empty() {
            return;
        }
        let start = self.line_of("operations").unwrap_or_else(|| {
            self.lines.push("operations:".to_owned());
            self.lines.len() - 1
        });
        if self.value["operations"].as_array().is_none_or(Vec::is_empty) {
            (self.lines[start], self.value["operations"]) = ("operations:".to_owned(), json!([]));
        }
        let is_within =
            |line: &&String| line.is_empty() || line.starts_with([' ', '#']) || line.starts_with("- ") || *line == "-";
        let block: Vec<&String> = self.lines[start + 1..].iter().take_while(is_within).collect();
        let first_item = block.iter().find(|line| line.trim_start().starts_with('-'));
        let indent = " ".repeat(first_item.map_or(2, |line| line.len() - line.trim_start().len()));
        let end = start
            + 1
            + block
                .iter()
                .rposition(|line| !line.trim().is_empty() && !line.starts_with('#'))
                .map_or(0, |last| last + 1);
        let line = |(place, (key, value)): (usize, (&String, &Value))| {
            format!("{indent}{} {key}: {}", if place == 0 { '-' } else { ' ' }, inline(value, false))
        };
        self.lines.splice(end..end, entries.iter().flat_map(|entry| entry.iter().enumerate().map(line)));
        self.value["operations"]
            .as_array_mut()
            .into_iter()
            .zip([entries])
            .for_each(|(list, entries)| list.extend(entries.into_iter().map(Value::Object)));
    }

    /// The text, if it really says what it should.
    pub(crate) fn finish(self) -> Result<String, String> {
        let text =
            if self.is_json { format!("{:#}\n", self.value) } else { self.lines.join(self.line_end) + self.line_end };
        match document::parse(&text).is_ok_and(|written| written == self.value) {
            true => Ok(text),
            false => {
                Err("its layout cannot be changed safely; write `operations` as a list with one `- id:` line per item"
                    .to_owned())
            }
        }
    }

    fn line_of(&self, key: &str) -> Option<usize> {
        self.lines.iter().position(|line| {
            line.split_once(':').is_some_and(|(written, _)| written.trim_end().trim_matches(['"', '\'']) == key)
        })
    }
}

/// A value as YAML on one line. Text is quoted unless it is sure to be read back the same.
fn inline(value: &Value, in_braces: bool) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "_-./".contains(c) || (!in_braces && " {}:".contains(c));
    let is_plain = |text: &str| {
        let is_other_type =
            ["true", "false", "null", "inf", "infinity", "nan"].iter().any(|word| text.eq_ignore_ascii_case(word));
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(is_safe)
            && !text.contains(": ")
            && !text.ends_with([' ', ':'])
            && !is_other_type
    };
    match value {
        Value::String(text) if is_plain(text) => text.clone(),
        Value::String(_) => value
            .to_string()
            .chars()
            .map(|c| {
                if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}') {
                    format!("\\u{:04x}", u32::from(c))
                } else {
                    c.into()
                }
            })
            .collect(),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(|item| inline(item, true)).collect::<Vec<_>>().join(", "))
        }
        Value::Object(members) if members.is_empty() => "{}".to_owned(),
        Value::Object(members) => format!(
            "{{ {} }}",
            members
                .iter()
                .map(|(key, member)| format!("{}: {}", inline(&key.as_str().into(), true), inline(member, true)))
                .collect::<Vec<_>>()
                .join(", ")
        ),
        _ => value.to_string(),
    }
}
