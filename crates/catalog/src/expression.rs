//! CEL expressions, and sentences with expressions in them.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, Program};
use reach_core::json::plain;
use reach_core::text::{clip, nearest_hint, one_line};
use serde_json::{Number, Value, json};

use crate::mentions::Mentions;
use crate::{Setting, Shape};

const VARIABLES: [&str; 5] = ["args", "caller", "user", "tool", "time"];

/// The further variables of rules and sentences. The arguments of a read lack them, so that no read needs another.
const OF_RULES: [&str; 1] = ["lookups"];

/// The variables whose members are always the same.
const MEMBERS: [(&str, &[&str]); 4] = [
    ("caller", &["name", "roles"]),
    ("user", &["id", "attributes"]),
    ("time", &["date", "weekday", "hour", "minute"]),
    ("call", &["id"]),
];

static LIBRARY: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut library = Env::stdlib();
    // Adding the extension could only fail by clashing with the standard library.
    _ = library.add_extension(cel::extensions::strings);
    Arc::new(library)
});

/// The most characters of one value in a sentence, so that a model's text cannot push the rest out of sight.
const INSERTED_LENGTH: usize = 200;

/// A compiled expression.
#[derive(Debug)]
pub struct Expression {
    source: String,
    program: Program,
    mentions: Mentions,
}

/// The values of the variables.
pub struct Scope(Context<'static, 'static>);

/// Text in which `{expression}` stands for its value.
#[derive(Debug)]
pub struct Sentence(Vec<(String, Option<Expression>)>);

impl Shape {
    /// What an [`Expression`] is read from.
    pub(crate) const EXPRESSION: Self = Self::Titled {
        title: "expression",
        description: "An expression in CEL.",
        shape: &Self::Refined(&Self::Text, || json!({ "examples": ["true"] })),
    };

    /// What a [`Sentence`] is read from.
    pub(crate) const SENTENCE: Self = Self::Titled {
        title: "sentence",
        description: "Text in which `{...}` holds an expression.",
        shape: &Self::Text,
    };
}

impl Scope {
    /// A scope with each member of the object `variables`.
    pub fn new(variables: &Value) -> Self {
        let mut context = Context::with_env(LIBRARY.clone());
        for (name, value) in variables.as_object().into_iter().flatten() {
            context.add_variable_from_value(name, to_cel(value));
        }
        Self(context)
    }
}

impl Expression {
    pub(crate) fn read(setting: Setting<'_>) -> Option<Self> {
        Self::read_with(setting, &OF_RULES)
    }

    /// An expression that may also use the variables `more`.
    pub(crate) fn read_with(setting: Setting<'_>, more: &[&str]) -> Option<Self> {
        Self::compile(setting.text()?, setting, more)
    }

    /// An expression that may use no variable but `only`.
    pub(crate) fn read_only_of(setting: Setting<'_>, only: &str) -> Option<Self> {
        let expression = Self::read_with(setting, &[only])?;
        match VARIABLES.iter().find(|variable| expression.mentions.variables.iter().any(|used| used == *variable)) {
            Some(other) => setting.error(format!("there is no `{other}` here, only `{only}`")),
            None => Some(expression),
        }
    }

    /// The value. An error is not passed on in detail, since it may quote what the caller must not see.
    pub fn evaluate(&self, scope: &Scope) -> Result<Value, String> {
        match catch_unwind(AssertUnwindSafe(|| self.program.execute(&scope.0))) {
            Ok(Ok(value)) => from_cel(&value).ok_or_else(|| "its value is not one that JSON has".to_owned()),
            Ok(Err(cel::ExecutionError::NoSuchKey(key))) if self.source.contains(key.as_str()) => {
                Err(format!("there is no `{key}`"))
            }
            Ok(Err(cel::ExecutionError::UndeclaredReference(name))) => {
                Err(format!("there is no function `{name}` for these values"))
            }
            Ok(Err(_)) | Err(_) => Err("a value is missing, out of range or of the wrong type".to_owned()),
        }
    }

    /// Each `name` that is written as `variable.name`.
    pub fn members_of<'a>(&'a self, variable: &'a str) -> impl Iterator<Item = &'a str> {
        self.mentions
            .members
            .iter()
            .filter(move |member| member.variable == variable)
            .map(|member| member.name.as_str())
    }

    /// Whether it tests that `variable.name` exists.
    pub(crate) fn asks_for(&self, variable: &str, name: &str) -> bool {
        self.mentions.members.iter().any(|member| member.is_test && member.variable == variable && member.name == name)
    }

    pub(crate) fn roles_named(&self) -> impl Iterator<Item = &str> {
        self.mentions.roles.iter().map(String::as_str)
    }

    fn compile(source: &str, place: Setting<'_>, more: &[&str]) -> Option<Self> {
        let program = match catch_unwind(|| Program::compile(source)) {
            Ok(Ok(program)) => program,
            Ok(Err(faults)) => {
                return place.error(format!(
                    "`{source}` is no CEL expression: {}",
                    faults.errors.first().map_or("", |fault| &fault.msg)
                ));
            }
            Err(_) => return place.error(format!("`{source}` is no CEL expression")),
        };
        let mentions = Mentions::of(program.expression());
        let variables = || VARIABLES.iter().chain(more).copied();
        if let Some(name) =
            mentions.variables.iter().find(|name| !is_type(name) && variables().all(|known| known != *name))
        {
            return place.error(format!("there is no variable `{name}`{}", nearest_hint(name, variables())));
        }
        let expression = Self { source: source.to_owned(), program, mentions };
        for (variable, known) in MEMBERS {
            if let Some(name) = expression.members_of(variable).find(|name| !known.contains(name)) {
                return place.error(format!("there is no `{variable}.{name}`; `{variable}` has {}", known.join(", ")));
            }
        }
        Some(expression)
    }
}

impl Sentence {
    pub(crate) fn read(setting: Setting<'_>) -> Option<Self> {
        let mut pieces = Vec::new();
        for (literal, source) in setting.template()? {
            let expression = match source {
                Some(source) => Some(Expression::compile(source, setting, &OF_RULES)?),
                None => None,
            };
            pieces.push((literal.to_owned(), expression));
        }
        Some(Self(pieces))
    }

    /// The text, with `(none)` for a value that is missing.
    pub fn say(&self, scope: &Scope) -> String {
        let mut text = String::new();
        for (literal, expression) in &self.0 {
            text.push_str(literal);
            let Some(expression) = expression else { continue };
            match expression.evaluate(scope) {
                Ok(value) => text.push_str(&clip(&one_line(&plain(&value)), INSERTED_LENGTH)),
                Err(_) => text.push_str("(none)"),
            }
        }
        text
    }

    /// The expressions in it.
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.0.iter().filter_map(|(_, expression)| expression.as_ref())
    }
}

fn is_type(name: &str) -> bool {
    ["int", "uint", "double", "bool", "string", "bytes", "list", "map", "null_type", "type"].contains(&name)
}

fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => number_to_cel(number),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(members) => {
            members.iter().map(|(name, member)| (name.clone(), to_cel(member))).collect::<HashMap<_, _>>().into()
        }
    }
}

/// A whole number is an `int`, since CEL does no arithmetic between `int` and `uint`. One that no
/// integer type holds stays text: as a `double` it would equal its neighbours.
fn number_to_cel(number: &Number) -> cel::Value {
    if let Some(whole) = number.as_i64() {
        return cel::Value::Int(whole);
    }
    if let Some(whole) = number.as_u64() {
        return cel::Value::UInt(whole);
    }
    match number.as_f64() {
        Some(decimal) if number.is_f64() => cel::Value::Float(decimal),
        _ => number.as_str().into(),
    }
}

fn from_cel(value: &cel::Value) -> Option<Value> {
    Some(match value {
        cel::Value::Null => Value::Null,
        cel::Value::Bool(flag) => (*flag).into(),
        cel::Value::Int(number) => (*number).into(),
        cel::Value::UInt(number) => (*number).into(),
        cel::Value::Float(number) => (*number).into(),
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::List(items) => items.iter().map(from_cel).collect::<Option<_>>()?,
        cel::Value::Map(map) => {
            let mut members: Value = map
                .map
                .iter()
                .map(|(key, member)| Some((key.to_string(), from_cel(member)?)))
                .collect::<Option<_>>()?;
            members.sort_all_objects();
            members
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{read, value};

    #[test]
    fn a_name_that_does_not_exist_is_found_before_any_call() {
        let cases: [(&str, &[&str]); 5] = [
            ("args.items.all(item, item.price < lookups.limit)", &[]),
            ("type(args.id) == string && caller['name'] == user.id", &[]),
            ("arg.amount > 1", &["there is no variable `arg`; the nearest is `args`"]),
            ("args.items.all(item, true) && item.ok", &["there is no variable `item`; the nearest is `time`"]),
            ("caller['role'] == 1", &["there is no `caller.role`; `caller` has name, roles"]),
        ];
        for (source, expected) in cases {
            let (_, messages) = read(source, &Shape::EXPRESSION, Expression::read);
            assert_eq!(messages, expected, "{source}");
        }
    }

    #[test]
    fn a_sentence_keeps_every_digit_and_marks_what_is_missing() {
        let variables = r#"{ "args": { "n": 2, "price": 1.5, "id": 123456789012345678901234567890 } }"#;
        let scope = Scope::new(&reach_core::json::parse(variables).unwrap());
        let cases = [
            ("Pay {args.n + 1} times {args.price}.", "Pay 3 times 1.5."),
            ("Order {args.id}", "Order 123456789012345678901234567890"),
            ("For {args.name}", "For (none)"),
        ];
        for (written, said) in cases {
            assert_eq!(value(written, &Shape::SENTENCE, Sentence::read).unwrap().say(&scope), said);
        }
    }
}
