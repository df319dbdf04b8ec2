//! JSON Schema validation, set up the same way everywhere: 2020-12, with formats, offline.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Mutex;

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{Draft, PatternOptions, ValidationError};
use reach_core::{Schema, locked};
use serde_json::{Value, json};

use crate::convert::{has_outsized, whole_digits};
use crate::formats::Format;
use crate::rules::list_mut;

/// Bounds the time that a pattern with look-around or back-references may take on one value.
const BACKTRACK_LIMIT: usize = 100_000;

/// OpenAPI's integer formats. A number past one would wrap round in some upstreams.
const INTEGER_FORMATS: [(&str, RangeInclusive<i128>); 2] =
    [("int32", i32::MIN as i128..=i32::MAX as i128), ("int64", i64::MIN as i128..=i64::MAX as i128)];

/// A compiled schema.
#[derive(Debug)]
pub struct Validator(jsonschema::Validator);

impl Validator {
    /// Compiles a self-contained schema, or says why it cannot be.
    pub fn new(schema: &Value) -> Result<Self, String> {
        let mut options = jsonschema::options()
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
        let mut formats = Vec::new();
        add_number_formats(&mut schema, &mut formats);
        for format in formats {
            let for_numbers = format.clone();
            options = options
                .with_number_format(number_keyword(&format), move |number: &_| {
                    for_numbers.accepts(&ToString::to_string(number))
                })
                .with_format(format.keyword(), move |text: &str| format.accepts(text));
        }
        options.build(&schema).map(Self).map_err(|error| error.to_string())
    }

    /// The first way in which `value` strays from the schema, without quoting the value.
    pub fn first_fault(&self, value: &Value) -> Option<String> {
        if has_outsized(value) {
            return Some("a number is too long to be checked".to_owned());
        }
        self.0.validate(value).err().map(unquoted)
    }

    /// The same, for a value in which `mask` stands for parts that are not known.
    pub fn first_fault_outside(&self, value: &Value, mask: &str) -> Option<String> {
        let is_known = |error: &ValidationError<'_>| {
            let is_union = matches!(error.kind(), Kind::AnyOf { .. } | Kind::OneOfNotValid { .. });
            let found = error.instance();
            !((is_union || found.is_string()) && found.to_string().contains(mask))
        };
        if has_outsized(value) {
            return None;
        }
        self.errors(value).find(is_known).map(unquoted)
    }

    pub(crate) fn accepts(&self, value: &Value) -> bool {
        self.0.is_valid(value)
    }

    pub(crate) fn errors<'a>(&'a self, value: &'a Value) -> impl Iterator<Item = ValidationError<'a>> {
        self.0.iter_errors(value)
    }
}

fn unquoted(error: ValidationError<'_>) -> String {
    match error.instance_path().as_str() {
        "" => error.masked().to_string(),
        path => format!("at {path}, {}", error.masked()),
    }
}

/// Gives each strict format a twin for numbers, since the library checks either text or numbers under one name.
fn add_number_formats(schema: &mut Value, found: &mut Vec<Format>) {
    let definitions = schema.get_mut("$defs").and_then(Value::as_object_mut).into_iter().flatten();
    for (_, definition) in definitions {
        add_number_formats(definition, found);
    }
    for child in Schema::children_mut(schema) {
        add_number_formats(child, found);
    }
    if let Some(format) = schema["format"].as_str().and_then(Format::from_keyword)
        && let Some(keywords) = schema.as_object_mut()
    {
        list_mut(keywords, "allOf", |parts| parts.push(json!({ "format": number_keyword(&format) })));
        found.push(format);
    }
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
pub(crate) struct Keywords(Mutex<HashMap<(&'static str, String), Option<Validator>>>);

impl Keywords {
    pub(crate) fn accept(&self, keyword: &'static str, wanted: &str, value: &Value) -> bool {
        if value.is_number() && has_outsized(value) {
            return true;
        }
        let mut compiled = locked(&self.0);
        let compile = || Validator::new(&json!({ keyword: wanted })).ok();
        let validator = compiled.entry((keyword, wanted.to_owned())).or_insert_with(compile);
        validator.as_ref().is_none_or(|validator| validator.accepts(value))
    }
}
