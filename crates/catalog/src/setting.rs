//! Typed reading of a settings file. A reader that finds a fault reports it and yields nothing,
//! so that reading goes on and every fault is found in one pass.

use std::cell::RefCell;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use reach_core::text::{clip, nearest, pieces};
use serde_json::Value;
use serde_json_path::JsonPath;
use url::Url;

use crate::node::{Child, Node};
use crate::problem::{Place, Report};
use crate::{Pick, Severity};

/// One value in a settings file.
#[derive(Debug, Clone, Copy)]
pub struct Setting<'a> {
    node: &'a Node,
    name: &'a str,
    line: u64,
    report: &'a Report,
}

/// A map with fixed keys. Those that nobody asked for are reported by [`Fields::finish`].
#[derive(Debug)]
pub struct Fields<'a> {
    owner: Setting<'a>,
    members: Vec<Setting<'a>>,
    known: RefCell<Vec<&'static str>>,
}

impl<'a> Setting<'a> {
    pub(crate) fn root(node: &'a Node, report: &'a Report) -> Self {
        Self { node, name: "", line: 1, report }
    }

    /// The key under which the value, or the list that holds it, stands.
    pub fn name(&self) -> &'a str {
        self.name
    }

    pub(crate) fn node(&self) -> &'a Node {
        self.node
    }

    /// Another tree in this one's place, whose faults go to the same report.
    pub(crate) fn with_node<'b>(&self, node: &'b Node) -> Setting<'b>
    where
        'a: 'b,
    {
        Setting { node, ..*self }
    }

    pub(crate) fn place(&self) -> Place {
        self.report.place(self.line)
    }

    /// Reports an error here.
    pub fn error<T>(&self, message: impl Display) -> Option<T> {
        self.report.add(Severity::Error, Some(self.line), message.to_string());
        None
    }

    /// Reports a warning here.
    pub fn warn(&self, message: impl Display) {
        self.report.add(Severity::Warning, Some(self.line), message.to_string());
    }

    /// Reports that the value is not what is `wanted`.
    pub fn must_be<T>(&self, wanted: impl Display) -> Option<T> {
        let found = match self.node {
            Node::Scalar(Value::Null) => "empty".to_owned(),
            Node::Scalar(value) => clip(&value.to_string(), 80),
            Node::List(_) => "a list".to_owned(),
            Node::Map(_) => "a map".to_owned(),
        };
        let subject = if self.name.is_empty() { "the file".to_owned() } else { format!("`{}`", self.name) };
        self.error(format!("{subject} must be {wanted}, but is {found}"))
    }

    /// The value as JSON.
    pub fn value(&self) -> Value {
        self.node.to_value()
    }

    /// Whether the value is a map.
    pub fn is_map(&self) -> bool {
        matches!(self.node, Node::Map(_))
    }

    /// The value as text.
    pub fn text(&self) -> Option<&'a str> {
        match self.node {
            Node::Scalar(Value::String(text)) => Some(text),
            Node::Scalar(Value::Number(_) | Value::Bool(_)) => self.must_be("text, in quotes"),
            _ => self.must_be("text"),
        }
    }

    /// The value as `true` or `false`.
    fn boolean(&self) -> Option<bool> {
        self.value().as_bool().or_else(|| self.must_be("true or false"))
    }

    /// The value that one of a few words stands for.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        let value = self.value();
        let words = || choices.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", ");
        let chosen = choices.iter().find(|(word, _)| value == *word);
        chosen.map(|(_, meant)| *meant).or_else(|| self.must_be(format!("one of {}", words())))
    }

    /// A number within `range`.
    pub(crate) fn number(&self, range: RangeInclusive<f32>) -> Option<f32> {
        let number = self.value().as_f64().map(|number| number as f32).filter(|number| range.contains(number));
        number.or_else(|| self.must_be(format!("a number from {} to {}", range.start(), range.end())))
    }

    /// A length of time, such as `800ms` or `24h`.
    pub fn duration(&self) -> Option<Duration> {
        let parsed = self.value().as_str().and_then(reach_core::parse_duration);
        let positive = parsed.filter(|duration| duration.as_millis() > 0);
        positive.or_else(|| self.must_be("a length of time such as 800ms, 30s, 15m, 24h or 90d"))
    }

    /// A number of bytes, such as `512 KiB`.
    pub fn size(&self) -> Option<usize> {
        let text = reach_core::json::plain(&self.value());
        let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let units = [("", 1), ("B", 1), ("KiB", 1 << 10), ("MiB", 1 << 20), ("GiB", 1 << 30)];
        let factor = units.iter().find(|(name, _)| *name == unit.trim()).map(|(_, factor)| *factor);
        let size = digits.parse::<usize>().ok().zip(factor).and_then(|(count, factor)| count.checked_mul(factor));
        size.filter(|size| *size > 0).or_else(|| self.must_be("a size such as 64 KiB or 4 MiB"))
    }

    /// An `http` or `https` URL without a password in it.
    pub fn url(&self) -> Option<Url> {
        match Url::parse(self.text()?) {
            Ok(url) if !url.username().is_empty() || url.password().is_some() => {
                let cure = match self.name {
                    "base_url" => "; use `auth`",
                    "proxy" => "; name the whole URL as a secret, as in `{ env: NAME }`",
                    _ => "",
                };
                self.error(format!("`{}` must not hold a user name or password{cure}", self.name))
            }
            Ok(url) if matches!(url.scheme(), "http" | "https") => Some(url),
            _ => self.must_be("a URL that starts with http:// or https://"),
        }
    }

    /// A URL that keys or tokens travel to or from, which must not be read or changed on the way.
    pub fn private_url(&self) -> Option<Url> {
        let url = self.url()?;
        if url.scheme() == "https" || reach_outbound::is_loopback(&url) {
            Some(url)
        } else {
            self.must_be("an https:// URL")
        }
    }

    /// An agent's name, with or without `agent://` before it.
    pub fn agent_name(&self) -> Option<&'a str> {
        let name = self.text()?.trim_start_matches(reach_core::names::AGENT_SCHEME);
        Some(name)
            .filter(|name| reach_core::names::is_argument(name))
            .or_else(|| self.must_be("a name of letters, digits, `_`, `.` and `-`"))
    }

    /// A JSONPath, in which `$.` may be left out.
    pub fn json_path(&self) -> Option<JsonPath> {
        Pick::read(*self).map(Pick::into_path)
    }

    /// Text with `{placeholders}`, in its [`pieces`].
    pub(crate) fn template(&self) -> Option<Vec<(&'a str, Option<&'a str>)>> {
        Some(pieces(self.text()?.trim()))
            .filter(|pieces| pieces.iter().all(|(literal, _)| !literal.contains('{')))
            .or_else(|| self.error(format!("a `{{` in `{}` is never closed", self.name)))
    }

    /// The name of a field of arguments or results, in dotted form.
    pub(crate) fn field_name(&self) -> Option<String> {
        reach_core::FieldNames::dotted(self.text()?)
            .or_else(|| self.must_be("the names of fields, such as phone or customer.phone"))
    }

    /// The items of a list. A single value stands for a list of one.
    pub fn list(&self) -> Vec<Self> {
        match self.node {
            Node::List(items) => items.iter().map(|item| self.child(item)).collect(),
            Node::Scalar(Value::Null) => Vec::new(),
            _ => vec![*self],
        }
    }

    /// The members of a map whose keys the user chooses.
    pub fn entries(&self) -> Vec<Self> {
        self.members().unwrap_or_default()
    }

    /// The members of a map whose keys are fixed.
    pub fn fields(&self) -> Option<Fields<'a>> {
        Some(Fields { owner: *self, members: self.members()?, known: RefCell::default() })
    }

    /// The innermost value that exists on the way along a JSON Pointer.
    pub(crate) fn at(&self, pointer: &str) -> Self {
        pointer.split('/').skip(1).fold(*self, |setting, step| {
            let child = match setting.node {
                Node::Map(members) => members
                    .iter()
                    .find(|m| m.key.as_deref().map(reach_core::json::pointer_step).as_deref() == Some(step)),
                Node::List(items) => step.parse().ok().and_then(|index: usize| items.get(index)),
                Node::Scalar(_) => None,
            };
            child.map_or(setting, |child| setting.child(child))
        })
    }

    fn members(&self) -> Option<Vec<Self>> {
        match self.node {
            Node::Map(members) => Some(members.iter().map(|member| self.child(member)).collect()),
            Node::Scalar(Value::Null) => Some(Vec::new()),
            _ => self.must_be("a map of keys and values"),
        }
    }

    fn child(&self, child: &'a Child) -> Self {
        Self { node: &child.node, name: child.key.as_deref().unwrap_or(self.name), line: child.line, ..*self }
    }
}

impl<'a> Fields<'a> {
    /// A map without members, whose faults are reported at `place`.
    pub(crate) fn none(place: Setting<'a>) -> Self {
        Self { owner: place, members: Vec::new(), known: RefCell::default() }
    }

    /// The map itself.
    pub fn owner(&self) -> Setting<'a> {
        self.owner
    }

    /// An optional member.
    pub fn get(&self, key: &'static str) -> Option<Setting<'a>> {
        self.known.borrow_mut().push(key);
        self.members.iter().find(|member| member.name == key).copied()
    }

    /// A member that must be there.
    pub fn require(&self, key: &'static str) -> Option<Setting<'a>> {
        self.get(key).or_else(|| self.owner.error(format!("`{key}` is missing")))
    }

    /// An optional member, as text.
    pub fn text(&self, key: &'static str) -> Option<&'a str> {
        self.get(key)?.text()
    }

    /// An optional member, as `true` or `false`.
    pub fn boolean(&self, key: &'static str) -> Option<bool> {
        self.get(key)?.boolean()
    }

    /// An optional member, as a whole number of at least `least`.
    pub fn count(&self, key: &'static str, least: u32) -> Option<u32> {
        const MOST: u32 = 100_000_000;
        let setting = self.get(key)?;
        let count = setting.value().as_u64().and_then(|count| u32::try_from(count).ok());
        count
            .filter(|count| (least..=MOST).contains(count))
            .or_else(|| setting.must_be(format!("a whole number from {least} to {MOST}")))
    }

    /// An optional member such as `70%`, as a fraction.
    pub(crate) fn share(&self, key: &'static str) -> Option<f64> {
        let setting = self.get(key)?;
        let percent = setting.value().as_str().and_then(|text| text.strip_suffix('%')?.trim().parse::<f64>().ok());
        percent
            .filter(|percent| *percent > 0.0 && *percent <= 100.0)
            .map(|percent| percent / 100.0)
            .or_else(|| setting.must_be("a share such as 50%"))
    }

    /// The items of an optional list.
    pub fn list(&self, key: &'static str) -> Vec<Setting<'a>> {
        self.get(key).map(|list| list.list()).unwrap_or_default()
    }

    /// The members of an optional map whose keys the user chooses.
    pub fn entries(&self, key: &'static str) -> Vec<Setting<'a>> {
        self.get(key).map(|map| map.entries()).unwrap_or_default()
    }

    /// Reads an optional map whose keys are fixed.
    pub fn section<T>(&self, key: &'static str, read: impl FnOnce(&Fields<'a>) -> T) -> Option<T> {
        let fields = self.get(key)?.fields()?;
        let section = read(&fields);
        fields.finish();
        Some(section)
    }

    /// Reports each key that has not been asked for.
    pub fn finish(&self) {
        let known = self.known.borrow();
        for member in self.members.iter().filter(|member| !known.contains(&member.name)) {
            // Such a key is a place to keep YAML anchors.
            if self.owner.name.is_empty() && member.name.starts_with("x-") {
                continue;
            }
            let nearest = nearest(member.name, known.iter().copied()).unwrap_or_default();
            member
                .error::<()>(format!("unknown key `{}`; the nearest valid key is `{nearest}`", clip(member.name, 80)));
        }
    }
}
