//! An operation's `arguments`: what the operator says about single arguments.

use reach_arguments::{Binding, Contract, Format, Rule, Supplied};
use reach_core::json::plain;
use serde_json::{Value, json};

use crate::{Key, Keys, Setting, Shape};

pub(crate) const KEY: Key =
    Key::new("arguments", Shape::Entries(&Shape::Map(&RULE)), "Rules for single arguments, by name.");

const RULE: Keys = Keys::new(&[
    Key::new("title", Shape::Text, "What a question calls the argument."),
    Key::new("description", Shape::Text, "What a model reads about the argument."),
    Key::new("aliases", Shape::Entries(&Shape::Any), "For each real value, its other spellings."),
    Key::new("drop_invalid", Shape::Boolean, "Whether an optional value that is not in the `enum` is left out.")
        .default("false"),
    Key::new("default", Shape::Any, "The value that is filled in if none is given."),
    Key::new("ask", Shape::Boolean, "Whether a missing value is asked for instead of filled in.").default("false"),
    Key::new("format", FORMAT, "A strict format, or a date layout such as `%Y%m%d`."),
    Key::new("fixed", Shape::Any, "A value that is always sent, and that the model never sees.").excludes(&["bind"]),
    Key::new(
        "bind",
        BINDING,
        "Where the value comes from instead of the model: `user`, `caller` or `attributes.NAME`.",
    ),
]);

const FORMAT: Shape = Shape::Either(&[
    Shape::Words(&Format::NAMES),
    Shape::Refined(&Shape::Pattern("%"), || json!({ "examples": ["%Y%m%d"] })),
]);

const BINDING: Shape = Shape::Either(&[
    Shape::Choice(&BINDINGS),
    Shape::Refined(&Shape::Pattern(r"^attributes\.."), || json!({ "examples": ["attributes.region"] })),
]);

const BINDINGS: [(&str, Binding); 2] = [("user", Binding::User), ("caller", Binding::Caller)];

pub(crate) fn read_rule(entry: Setting<'_>) -> Option<Rule> {
    let fields = entry.fields()?;
    let supplied = match (fields.get("fixed"), fields.get("bind")) {
        (Some(_), Some(bind)) => bind.error("an argument is either `fixed` or has a `bind`, not both"),
        (Some(fixed), None) => Some(Supplied::Fixed(fixed.value())),
        (None, bind) => bind.and_then(read_binding).map(Supplied::Bound),
    };
    let rule = Rule {
        title: fields.text("title").map(str::to_owned),
        description: fields.text("description").map(str::to_owned),
        aliases: read_aliases(&fields.entries("aliases")),
        drop_invalid: fields.boolean_or_default("drop_invalid"),
        default: fields.get("default").map(|default| default.value()),
        ask: fields.boolean_or_default("ask"),
        format: fields.get("format").and_then(read_format),
        supplied,
    };
    fields.finish();
    if rule.supplied.is_some() && (rule.ask || rule.default.is_some()) {
        return entry.error("an argument that is fixed or bound takes no `default` and no `ask`");
    }
    Some(rule)
}

/// Adds `rules` to `contract`. `bodies` names the arguments that may hold a whole body, whose members can contradict
/// a parameter.
pub(crate) fn apply_rules(contract: &mut Contract, rules: Vec<(Setting<'_>, Rule)>, bodies: &[&str]) {
    let mut supplied = Vec::new();
    for (entry, rule) in rules {
        if rule.supplied.is_some() {
            supplied.push(entry);
        }
        if let Err(fault) = contract.add_rule(entry.name(), rule) {
            entry.report(fault);
        }
    }
    for entry in supplied {
        let name = entry.name();
        for member in bodies.iter().flat_map(|body| contract.free_namesakes(name, body)) {
            entry.warn(format!(
                "the model can still set `{member}`, which may contradict `{name}`; if they mean the same, give it the same rule"
            ));
        }
    }
}

fn read_binding(setting: Setting<'_>) -> Option<Binding> {
    let text = setting.text()?;
    if let Some((_, binding)) = BINDINGS.into_iter().find(|(word, _)| *word == text) {
        return Some(binding);
    }
    match text.strip_prefix("attributes.") {
        Some(name) if !name.is_empty() => Some(Binding::Attribute(name.to_owned())),
        _ => setting.must_be("user, caller or attributes.NAME"),
    }
}

fn read_format(setting: Setting<'_>) -> Option<Format> {
    let wanted = || format!("one of {}, or a date layout such as %Y%m%d", Format::NAMES.join(", "));
    Format::named(setting.text()?).or_else(|| setting.must_be(wanted()))
}

/// Each spelling, with the value that it stands for. An entry is a real value with its other spellings.
fn read_aliases(entries: &[Setting<'_>]) -> Vec<(String, Value)> {
    let mut aliases: Vec<(String, Value)> = Vec::new();
    for entry in entries {
        let meant = Value::from(entry.name());
        for item in entry.list() {
            let spelling = Rule::spelling(&plain(&item.value()));
            match aliases.iter().find(|(other, _)| *other == spelling) {
                Some((_, other)) if *other != meant => item.report(format!("`{spelling}` already stands for {other}")),
                _ => aliases.push((spelling, meant.clone())),
            }
        }
    }
    aliases
}
