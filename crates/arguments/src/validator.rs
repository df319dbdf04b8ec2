//! JSON Schema validation, set up the same way everywhere: 2020-12, with formats, offline.

mod backtracking;
mod metered;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{Draft, PatternOptions, ValidationError};
use reach_core::work::{self, charge};
use reach_core::{Schema, locked};
use serde_json::{Value, json};

use self::backtracking::{BACKTRACK_LIMIT, Backtracking};
use self::metered::{Metered, Run};
use crate::convert::{has_outsized, whole_digits};
use crate::formats::Format;
use crate::rules::list_mut;

/// The most steps of work that checking one call's arguments, or one result, may take.
pub const MAX_STEPS: u64 = 50_000_000;

/// OpenAPI's integer formats. A number past one would wrap round in some upstreams.
const INTEGER_FORMATS: [(&str, RangeInclusive<i128>); 2] =
    [("int32", i32::MIN as i128..=i32::MAX as i128), ("int64", i64::MIN as i128..=i64::MAX as i128)];

/// A compiled schema.
#[derive(Debug)]
pub struct Validator {
    compiled: jsonschema::Validator<Metered>,
    name_patterns: Vec<Backtracking>,
}

/// What the library must be told of, besides a schema.
#[derive(Default)]
struct Additions {
    formats: Vec<Format>,
    /// The patterns that can backtrack: those for values, and those for names.
    patterns: Vec<Backtracking>,
    name_patterns: Vec<Backtracking>,
}

impl Validator {
    /// Compiles a self-contained schema, or says why it cannot be.
    pub fn new(schema: &Value) -> Result<Self, String> {
        let mut options = jsonschema::options_for::<Metered>()
            .with_draft(Draft::Draft202012)
            .offline()
            .should_validate_formats(true)
            .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(BACKTRACK_LIMIT));
        for (name, range) in INTEGER_FORMATS {
            let is_within = move |digits: String| digits.parse().is_ok_and(|number: i128| range.contains(&number));
            options = options.with_number_format(name, move |number: &_| {
                whole_digits(&ToString::to_string(number)).is_none_or(&is_within)
            });
        }
        let mut schema = schema.clone();
        let mut additions = Additions::default();
        additions.add_within(&mut schema);
        for (position, pattern) in additions.patterns.into_iter().enumerate() {
            options = options.with_format(charging_keyword(position), move |text: &str| {
                pattern.charge_for(text);
                true
            });
        }
        for format in additions.formats {
            let for_numbers = format.clone();
            options = options
                .with_number_format(number_keyword(&format), move |number: &_| {
                    for_numbers.accepts(&ToString::to_string(number))
                })
                .with_format(format.keyword(), move |text: &str| format.accepts(text));
        }
        let compiled = options.build(&schema).map_err(|error| error.to_string())?;
        Ok(Self { compiled, name_patterns: additions.name_patterns })
    }

    /// The first way in which `value` strays from the schema, without quoting the value.
    pub fn first_fault(&self, value: &Value) -> Option<String> {
        if has_outsized(value) {
            return Some("a number is too long to be checked".to_owned());
        }
        let check = || self.with_first_error(value, unquoted);
        work::bounded(MAX_STEPS, check).unwrap_or_else(|cause| Some(format!("it could not be checked, since {cause}")))
    }

    /// The same, for a value in which `mask` stands for parts that are not known.
    pub fn first_fault_outside(&self, value: &Value, mask: &str) -> Option<String> {
        let is_known = |error: &ValidationError<'_>| {
            let is_union = matches!(error.kind(), Kind::AnyOf { .. } | Kind::OneOfNotValid { .. });
            let found = value.pointer(error.instance_path().as_str()).unwrap_or(value);
            !((is_union || found.is_string()) && found.to_string().contains(mask))
        };
        if has_outsized(value) {
            return None;
        }
        let check = || self.with_errors(value, |errors| errors.iter().find(|error| is_known(error)).map(unquoted));
        work::bounded(MAX_STEPS, check).ok().flatten()
    }

    pub(crate) fn accepts(&self, value: &Value) -> bool {
        self.compiled.is_valid(Run::new(value, &self.name_patterns).root())
    }

    /// What `read` makes of the errors in `value`. Of thousands in long lists, it is given only the first.
    pub(crate) fn with_errors<T>(&self, value: &Value, read: impl FnOnce(&[ValidationError<'_>]) -> T) -> T {
        let run = Run::new(value, &self.name_patterns);
        let errors: Vec<_> = self.compiled.iter_errors(run.root()).collect();
        read(&errors)
    }

    /// What `read` makes of the first error in `value`, if there is one.
    pub(crate) fn with_first_error<T>(&self, value: &Value, read: impl FnOnce(&ValidationError<'_>) -> T) -> Option<T> {
        let run = Run::new(value, &self.name_patterns);
        let error = self.compiled.validate(run.root()).err()?;
        Some(read(&error))
    }
}

fn unquoted(error: &ValidationError<'_>) -> String {
    match error.instance_path().as_str() {
        "" => error.masked().to_string(),
        path => format!("at {path}, {}", error.masked()),
    }
}

impl Additions {
    fn add_within(&mut self, schema: &mut Value) {
        let definitions = schema.get_mut("$defs").and_then(Value::as_object_mut).into_iter().flatten();
        for (_, definition) in definitions {
            self.add_within(definition);
        }
        for child in Schema::children_mut(schema) {
            self.add_within(child);
        }
        self.add_number_format(schema);
        self.add_charge_for_pattern(schema);
        let for_names = schema["patternProperties"].as_object().into_iter().flatten();
        self.name_patterns.extend(for_names.filter_map(|(pattern, _)| Backtracking::of(pattern)));
    }

    /// Gives a strict format a twin for numbers, since the library checks either text or numbers under one name.
    fn add_number_format(&mut self, schema: &mut Value) {
        if let Some(format) = schema["format"].as_str().and_then(Format::from_keyword)
            && let Some(keywords) = schema.as_object_mut()
        {
            list_mut(keywords, "allOf", |parts| parts.push(json!({ "format": number_keyword(&format) })));
            self.formats.push(format);
        }
    }

    /// Puts a format that charges for it before a pattern that can backtrack.
    fn add_charge_for_pattern(&mut self, schema: &mut Value) {
        if let Some(pattern) = schema["pattern"].as_str().and_then(Backtracking::of)
            && let Some(keywords) = schema.as_object_mut()
        {
            let charging = json!({ "format": charging_keyword(self.patterns.len()) });
            let matching = json!({ "pattern": keywords.shift_remove("pattern") });
            list_mut(keywords, "allOf", |parts| parts.extend([charging, matching]));
            self.patterns.push(pattern);
        }
    }
}

fn charging_keyword(position: usize) -> String {
    format!("charge:{position}")
}

fn number_keyword(format: &Format) -> String {
    format!("number:{}", format.keyword())
}

/// A place where a schema breaks the rules of JSON Schema itself.
#[derive(Debug)]
pub struct SchemaFault {
    /// A JSON Pointer into the schema.
    pub pointer: String,
    /// What is wrong there.
    pub message: String,
}

/// Every place where a hand-written schema is not JSON Schema 2020-12.
pub fn schema_faults(schema: &Value) -> Vec<SchemaFault> {
    let validator = jsonschema::draft202012::meta::validator();
    let mut faults: Vec<SchemaFault> = Vec::new();
    for error in validator.iter_errors(schema) {
        let pointer = error.instance_path().as_str();
        if faults.iter().any(|fault| fault.pointer == pointer) {
            continue;
        }
        let message = if pointer.ends_with("/type") && error.instance().is_string() {
            format!("{} is none of string, integer, number, boolean, array, object, null", error.instance())
        } else {
            error.to_string()
        };
        faults.push(SchemaFault { pointer: pointer.to_owned(), message });
    }
    faults
}

/// Checks single `format` and `pattern` keywords as the whole validator would, compiling each once.
#[derive(Debug, Default)]
pub(crate) struct Keywords(Mutex<HashMap<Keyword, Option<Arc<Validator>>>>);

/// A keyword's name and its value.
type Keyword = (&'static str, String);

impl Keywords {
    pub(crate) fn accept(&self, keyword: &'static str, wanted: &str, value: &Value) -> bool {
        if value.is_number() && has_outsized(value) {
            return true;
        }
        charge(work::of_text(wanted) + 4);
        let compile = || Validator::new(&json!({ keyword: wanted })).ok().map(Arc::new);
        // The lock is let go before matching, which may be long.
        let validator = locked(&self.0).entry((keyword, wanted.to_owned())).or_insert_with(compile).clone();
        validator.is_none_or(|validator| validator.accepts(value))
    }
}
