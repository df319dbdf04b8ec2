//! An operation's `arguments`: what the operator says about single arguments.

use reach_arguments::{Binding, Contract, Format, Rule, Supplied};
use serde_json::Value;

use crate::Setting;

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
        drop_invalid: fields.boolean("drop_invalid").unwrap_or(false),
        default: fields.get("default").map(|default| default.value()),
        ask: fields.boolean("ask").unwrap_or(false),
        format: fields.get("format").and_then(read_format),
        supplied,
    };
    fields.finish();
    if rule.supplied.is_some() && (rule.ask || rule.default.is_some()) {
        return entry.error("an argument that is fixed or bound takes no `default` and no `ask`");
    }
    Some(rule)
}

/// `bodies` names the arguments that may hold a whole body, whose members can contradict a parameter.
pub(crate) fn apply_rules(contract: &mut Contract, rules: Vec<(Setting<'_>, Rule)>, bodies: &[&str]) {
    let supplied: Vec<_> = rules.iter().filter(|(_, rule)| rule.supplied.is_some()).map(|(entry, _)| *entry).collect();
    for (entry, rule) in rules {
        contract.add_rule(entry.name(), rule).unwrap_or_else(|fault| _ = entry.error::<()>(fault));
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
    match setting.text()? {
        "caller" => Some(Binding::Caller),
        "user" => Some(Binding::User),
        other => match other.strip_prefix("attributes.") {
            Some(name) if !name.is_empty() => Some(Binding::Attribute(name.to_owned())),
            _ => setting.must_be("user, caller or attributes.NAME"),
        },
    }
}

fn read_format(setting: Setting<'_>) -> Option<Format> {
    let wanted = || format!("one of {}, or a date layout such as %Y%m%d", Format::NAMES.join(", "));
    Format::named(setting.text()?).or_else(|| setting.must_be(wanted()))
}

/// Each entry is a real value with its other spellings.
fn read_aliases(entries: &[Setting<'_>]) -> Vec<(String, Value)> {
    let mut aliases: Vec<(String, Value)> = Vec::new();
    for entry in entries {
        for item in entry.list() {
            let (spelling, meant) =
                (Rule::spelling(&reach_core::json::plain(&item.value())), Value::from(entry.name()));
            match aliases.iter().find(|(other, _)| *other == spelling) {
                Some((_, other)) if *other != meant => {
                    _ = item.error::<()>(format!("`{spelling}` already stands for {other}"))
                }
                _ => aliases.push((spelling, meant)),
            }
        }
    }
    aliases
}
