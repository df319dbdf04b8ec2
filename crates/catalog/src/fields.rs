//! Reads a map whose keys are fixed.

use std::cell::{Cell, RefCell};

use reach_core::text::{clip, nearest};

use crate::keys::read_default;
use crate::{Key, Keys, Setting, Shape};

/// A map with fixed keys. Its reader can ask only for those that are declared for it, and [`Fields::finish`] reports
/// those that it has not asked for.
#[derive(Debug)]
pub struct Fields<'a> {
    owner: Setting<'a>,
    members: Vec<Setting<'a>>,
    declared: Vec<&'static Keys>,
    asked_for: RefCell<Vec<&'static str>>,
    takes_any_key: Cell<bool>,
}

impl<'a> Fields<'a> {
    pub(crate) fn new(owner: Setting<'a>, members: Vec<Setting<'a>>) -> Self {
        Self {
            owner,
            members,
            declared: owner.shape().maps(),
            asked_for: RefCell::default(),
            takes_any_key: Cell::new(false),
        }
    }

    /// A map without members, which stands in for `owner`.
    pub(crate) fn none(owner: Setting<'a>) -> Self {
        Self::new(owner, Vec::new())
    }

    /// Adds the keys that a receptor's type declares.
    pub(crate) fn declare(&mut self, more: Vec<&'static Keys>) {
        self.declared.extend(more);
    }

    /// The map itself.
    pub fn owner(&self) -> Setting<'a> {
        self.owner
    }

    /// An optional member.
    pub fn get(&self, name: &'static str) -> Option<Setting<'a>> {
        let key = self.declaration(name);
        debug_assert!(key.is_some(), "`{name}` is read, but is not among the keys that are declared for this map");
        let shape = &key?.shape;
        self.asked_for.borrow_mut().push(name);
        let member = self.members.iter().find(|member| member.name() == name)?;
        Some(member.with_shape(shape))
    }

    /// Whether `name` is declared for this map. It lets one reader serve types of receptor that differ in a key.
    pub fn declares(&self, name: &str) -> bool {
        self.declaration(name).is_some()
    }

    /// A member that must be there.
    pub fn require(&self, name: &'static str) -> Option<Setting<'a>> {
        self.get(name).or_else(|| self.owner.error(format!("`{name}` is missing")))
    }

    /// Reports the member `name`, if it is there, with the reason `why` in place of calling it unknown.
    pub fn refuse(&self, name: &'static str, why: &str) {
        self.asked_for.borrow_mut().push(name);
        if let Some(member) = self.members.iter().find(|member| member.name() == name) {
            member.report(format!("`{name}` {why}"));
        }
    }

    /// Whether any of these members is there. All of them count as asked for.
    pub fn has_any(&self, names: &[&'static str]) -> bool {
        names.iter().filter_map(|name| self.get(name)).count() > 0
    }

    /// Whether a member is there, and is `false`.
    pub(crate) fn is_off(&self, name: &'static str) -> bool {
        self.get(name).is_some_and(|setting| setting.value() == false)
    }

    /// An optional member, as text.
    pub fn text(&self, name: &'static str) -> Option<&'a str> {
        self.get(name)?.text()
    }

    /// An optional member, as `true` or `false`.
    pub fn boolean(&self, name: &'static str) -> Option<bool> {
        self.get(name)?.boolean()
    }

    /// An optional member, as a whole number in its declared range.
    pub fn count(&self, name: &'static str) -> Option<u32> {
        self.get(name)?.count()
    }

    /// The items of an optional list.
    pub fn list(&self, name: &'static str) -> Vec<Setting<'a>> {
        self.get(name).map(|list| list.list()).unwrap_or_default()
    }

    /// The members of an optional map whose keys the user chooses.
    pub fn entries(&self, name: &'static str) -> Vec<Setting<'a>> {
        self.get(name).map(|map| map.entries()).unwrap_or_default()
    }

    /// What `read` makes of a member; or of its declared default, if it is missing or at fault.
    pub fn or_default<T>(&self, name: &'static str, read: impl Fn(Setting<'_>) -> Option<T>) -> T {
        // The default is read even when it is not needed, so that a wrong one cannot go unnoticed.
        let default = read_default(name, self.declaration(name), &read);
        self.get(name).and_then(read).unwrap_or(default)
    }

    /// A member or its default, as `true` or `false`.
    pub fn boolean_or_default(&self, name: &'static str) -> bool {
        self.or_default(name, |setting| setting.boolean())
    }

    /// A member or its default, as a whole number in its declared range.
    pub fn count_or_default(&self, name: &'static str) -> u32 {
        self.or_default(name, |setting| setting.count())
    }

    /// Reads an optional map whose keys are fixed.
    pub fn section<T>(&self, name: &'static str, read: impl FnOnce(&Fields<'a>) -> T) -> Option<T> {
        let fields = self.get(name)?.fields()?;
        let section = read(&fields);
        fields.finish();
        Some(section)
    }

    /// Reads a map whose keys are fixed. One that is missing or at fault is read as empty, which gives its defaults.
    pub fn section_or_default<T>(&self, name: &'static str, read: impl FnOnce(&Fields<'a>) -> T) -> T {
        let fields = self.fields_or_empty(name);
        let section = read(&fields);
        fields.finish();
        section
    }

    /// A member whose keys are fixed, or an empty map if it is missing or at fault. Its reader must finish it.
    pub(crate) fn fields_or_empty(&self, name: &'static str) -> Self {
        if let Some(fields) = self.get(name).and_then(|member| member.fields()) {
            return fields;
        }
        let shape = self.declaration(name).map_or(&Shape::Any, |key| &key.shape);
        Self::none(self.owner.with_shape(shape))
    }

    /// Keeps [`Fields::finish`] quiet, for a map that has been refused as a whole.
    pub fn ignore_unknown_keys(&self) {
        self.takes_any_key.set(true);
    }

    /// Reports each key that has not been asked for.
    pub fn finish(&self) {
        if self.takes_any_key.get() {
            return;
        }
        let asked_for = self.asked_for.borrow();
        for member in &self.members {
            let name = member.name();
            let holds_anchors = self.owner.name().is_empty() && name.starts_with("x-");
            if holds_anchors || asked_for.contains(&name) {
                continue;
            }
            let nearest = nearest(name, asked_for.iter().copied()).unwrap_or_default();
            member.report(format!("unknown key `{}`; the nearest valid key is `{nearest}`", clip(name, 80)));
        }
    }

    fn declaration(&self, name: &str) -> Option<&'static Key> {
        self.declared.iter().find_map(|keys| keys.find(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::read;

    const INNER: Keys = Keys::new(&[Key::new("depth", Shape::Count(1, 9), "How deep.").default("3")]);
    const OUTER: Keys = Keys::new(&[Key::new("limits", Shape::Map(&INNER), "The limits.")]);

    #[test]
    fn the_declaration_gives_the_default_and_the_range() {
        let cases: [(&str, u32, &[&str]); 7] = [
            ("{}", 3, &[]),
            ("{ limits: , x-anchors: 1 }", 3, &[]),
            ("limits: { depth: 9 }", 9, &[]),
            ("limits: { depth: 10 }", 3, &["`depth` must be a whole number from 1 to 9, but is 10"]),
            ("limits: 5", 3, &["`limits` must be a map of keys and values, but is 5"]),
            ("limits: { dept: 5 }", 3, &["unknown key `dept`; the nearest valid key is `depth`"]),
            ("limits: { x-anchors: 1 }", 3, &["unknown key `x-anchors`; the nearest valid key is `depth`"]),
        ];
        for (yaml, expected, faults) in cases {
            let (depth, messages) = read(yaml, &Shape::Map(&OUTER), |root| {
                let fields = root.fields().unwrap();
                let depth = fields.section_or_default("limits", |limits| limits.count_or_default("depth"));
                fields.finish();
                depth
            });
            assert_eq!(depth, expected, "{yaml}");
            assert_eq!(messages, faults, "{yaml}");
        }
    }

    #[test]
    #[should_panic(expected = "`width` is read, but is not among the keys")]
    fn a_key_that_is_not_declared_cannot_be_read() {
        read("width: 5", &Shape::Map(&INNER), |root| root.fields().unwrap().get("width").is_some());
    }

    #[test]
    fn a_declared_key_that_nobody_reads_is_refused() {
        let (_, messages) = read("depth: 5", &Shape::Map(&INNER), |root| root.fields().unwrap().finish());
        assert!(messages[0].starts_with("unknown key `depth`"), "{messages:?}");
    }

    #[test]
    #[should_panic(expected = "`depth` is declared with no default that its reader takes")]
    fn a_default_of_another_type_is_noticed_even_if_the_key_is_set() {
        read("depth: true", &Shape::Map(&INNER), |root| root.fields().unwrap().boolean_or_default("depth"));
    }
}
