//! The `arguments` of an operation or a receptor: what the operator says about single arguments.

use reach_arguments::{Binding, Contract, Format, Rule, Supplied};
use reach_core::json::plain;
use serde_json::{Value, json};

use crate::origins::SOURCES;
use crate::{Fields, Key, Keys, Setting, Shape, Source};

pub(crate) const KEY: Key =
    Key::new("arguments", Shape::Entries(&Shape::Map(&RULE)), "Rules for single arguments, by name.");

/// The same key in a receptor.
pub(crate) const SHARED_KEY: Key = Key::new(
    "arguments",
    Shape::Entries(&Shape::Map(&SOURCE)),
    "Where an argument's value comes from, by name, in every operation that has it and does not say.",
);

const RULE: Keys = Keys::new(&[
    Key::new("title", Shape::Text, "What a question calls the argument."),
    Key::new("description", Shape::Text, "What a model reads about the argument."),
    Key::new("aliases", Shape::Entries(&Shape::Any), "For each real value, its other spellings."),
    Key::new("drop_invalid", Shape::Boolean, "Whether an optional value that is not in the `enum` is left out.")
        .default("false"),
    Key::new("default", Shape::Any, "The value that is filled in if none is given."),
    Key::new("ask", Shape::Boolean, "Whether a missing value is asked for instead of filled in.").default("false"),
    Key::new("format", FORMAT, "A strict format, or a date layout such as `%Y%m%d`."),
])
.including(&[&SOURCE]);

/// The keys that say where a value comes from.
const SOURCE: Keys = Keys::new(&[
    Key::new("origin", SOURCES, "Where each value in the argument must come from.").excludes(&["fixed", "bind"]),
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

/// One entry of `arguments`.
#[derive(Clone)]
pub(crate) struct ArgumentRule<'a> {
    pub(crate) entry: Setting<'a>,
    rule: Rule,
    origin: Option<Vec<Source>>,
}

impl ArgumentRule<'_> {
    fn names_source(&self) -> bool {
        self.rule.supplied.is_some() || self.origin.is_some()
    }
}

/// The `arguments` of an operation.
pub(crate) fn read_rules<'a>(operation: &Fields<'a>) -> Vec<ArgumentRule<'a>> {
    operation.entries("arguments").into_iter().filter_map(read_rule).collect()
}

/// Those of a receptor.
pub(crate) fn read_shared_rules<'a>(receptor: &Fields<'a>) -> Vec<ArgumentRule<'a>> {
    let read = |entry: Setting<'a>| {
        let fields = entry.fields()?;
        let (supplied, origin) = read_source(&fields);
        fields.finish();
        Some(ArgumentRule { entry, rule: Rule { supplied, ..Rule::default() }, origin })
    };
    receptor.entries("arguments").into_iter().filter_map(read).collect()
}

fn read_source(fields: &Fields<'_>) -> (Option<Supplied>, Option<Vec<Source>>) {
    let supplied = match (fields.get("fixed"), fields.get("bind")) {
        (Some(_), Some(bind)) => bind.error("an argument is either `fixed` or has a `bind`, not both"),
        (Some(fixed), None) => Some(Supplied::Fixed(fixed.value())),
        (None, bind) => bind.and_then(read_binding).map(Supplied::Bound),
    };
    let origin = match fields.get("origin") {
        Some(origin) if supplied.is_some() => origin.error("an argument that is fixed or bound takes no `origin`"),
        origin => origin.map(Source::read_all),
    };
    (supplied, origin)
}

fn read_rule(entry: Setting<'_>) -> Option<ArgumentRule<'_>> {
    let fields = entry.fields()?;
    let (supplied, origin) = read_source(&fields);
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
    Some(ArgumentRule { entry, rule, origin })
}

/// Adds to an operation's `own` rules each of its receptor's `shared` ones whose argument is in `contract`, and gives
/// the names of those. A rule of its own that only describes the argument must not free it.
pub(crate) fn inherit<'a>(
    contract: &Contract,
    own: &mut Vec<ArgumentRule<'a>>,
    shared: &[ArgumentRule<'a>],
) -> Vec<String> {
    let mut met = Vec::new();
    for inherited in shared {
        let Ok(names) = contract.names_of(inherited.entry.name()) else { continue };
        met.push(inherited.entry.name().to_owned());
        match own.iter_mut().find(|rule| contract.names_of(rule.entry.name()).as_ref() == Ok(&names)) {
            None => own.push(inherited.clone()),
            Some(rule) if rule.names_source() => {}
            Some(rule) if inherited.rule.supplied.is_some() && (rule.rule.ask || rule.rule.default.is_some()) => {
                rule.entry.report("the receptor fixes or binds this argument, so it takes no `default` and no `ask`");
            }
            Some(rule) => {
                rule.rule.supplied = inherited.rule.supplied.clone();
                rule.origin = inherited.origin.clone();
            }
        }
    }
    met
}

/// Adds `rules` to `contract`, and gives the arguments that have an origin. `bodies` names the arguments that may hold
/// a whole body, whose members can contradict a parameter.
pub(crate) fn apply_rules(
    contract: &mut Contract,
    rules: Vec<ArgumentRule<'_>>,
    bodies: &[&str],
) -> Vec<(Vec<String>, Vec<Source>)> {
    let mut supplied = Vec::new();
    let mut origins = Vec::new();
    for ArgumentRule { entry, rule, origin } in rules {
        if rule.supplied.is_some() {
            supplied.push(entry);
        }
        if let Err(fault) = contract.add_rule(entry.name(), rule) {
            entry.report(fault);
        }
        origins.extend(contract.names_of(entry.name()).ok().zip(origin));
    }
    for entry in supplied {
        let name = entry.name();
        for member in bodies.iter().flat_map(|body| contract.free_namesakes(name, body)) {
            entry.warn(format!(
                "the model can still set `{member}`, which may contradict `{name}`; if they mean the same, give it the same rule"
            ));
        }
    }
    origins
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
