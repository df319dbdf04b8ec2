//! Turns what is missing or wrong into one question per field.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use reach_core::text::{clip, nearest};
use reach_core::work::{self, charge};
use reach_core::{Language, Question, Schema, Unsendable, json};
use serde_json::Value;

use crate::convert::{MAX_DIGITS, has_outsized, narrow};
use crate::dates::{self, Meaning, Moment};
use crate::path::{Path, Step};
use crate::shape::Shape;
use crate::validator::{Keywords, Validator};
use crate::wording::{self, Ask};

/// The most questions for one call. A list of a thousand wrong items needs no thousand questions.
const MAX_QUESTIONS: usize = 100;
const MAX_CHOICES: usize = 300;
const QUOTED_LENGTH: usize = 60;

/// The bytes of all questions' choices and defaults together. Past them, `accepts` alone names the first choices.
const OFFERED_BYTES: usize = 32 << 10;

/// The most steps of work that go into one attempt to explain what is wrong.
const EXPLAINING_STEPS: u64 = 10_000_000;

/// The steps of wording one question, and of comparing an unknown name with one real one.
const QUESTION_STEPS: usize = 200;
const LIKENESS_STEPS: usize = 100;

pub(crate) struct Questions<'a> {
    schema: &'a Schema,
    keywords: &'a Keywords,
    language: Language,
    moment: &'a Moment,
    /// Each question with the place of the faulty value; an unknown argument has none.
    asked: Vec<(Option<Path>, Question)>,
    offered_bytes: usize,
}

impl<'a> Questions<'a> {
    pub(crate) fn new(schema: &'a Schema, keywords: &'a Keywords, language: Language, moment: &'a Moment) -> Self {
        Self { schema, keywords, language, moment, asked: Vec::new(), offered_bytes: 0 }
    }

    /// Asks about everything that the validator finds in `checked`, of which only `root` may be quoted.
    pub(crate) fn explain(&mut self, validator: &Validator, checked: &Value, root: &Value) {
        // Finding every error can take far more work than finding that there is one. What has been asked by then stands.
        _ = work::bounded(EXPLAINING_STEPS, || {
            validator.with_errors(checked, |errors| {
                for error in errors.iter().take(10 * MAX_QUESTIONS) {
                    self.explain_error(error, root);
                }
            });
        });
        if self.asked.is_empty() {
            _ = work::bounded(EXPLAINING_STEPS, || {
                validator.with_first_error(checked, |error| self.explain_error(error, root));
            });
        }
        if self.asked.is_empty() {
            self.wrong(&Path::default(), "The arguments do not fit the tool's schema.".to_owned(), root);
        }
    }

    pub(crate) fn unknown(&mut self, owner: &Path, name: &str, root: &Value) {
        if self.asked.len() >= MAX_QUESTIONS {
            return;
        }
        let known = self.shape(owner, root).property_names();
        charge(LIKENESS_STEPS * known.len());
        let near = nearest(name, known.iter().copied());
        let name = clip(name, QUOTED_LENGTH);
        let field = owner.child(&name).to_string();
        let hint = near.map(|near| format!(" The nearest real one is `{near}`.")).unwrap_or_default();
        let question = Question {
            problem: format!("There is no argument `{field}`.{hint}"),
            accepts: match known.as_slice() {
                [] => "no arguments".to_owned(),
                known => format!("only these names: {}", clip(&known.join(", "), 1000)),
            },
            question: Ask::Unknown { near }.sentence(&name, "", self.language),
            choices: Vec::new(),
            default: None,
            field,
        };
        self.add(None, question);
    }

    pub(crate) fn given_twice(&mut self, offered: &str, original: &str) {
        let problem = format!("`{offered}` and `{original}` are the same argument, and were given different values.");
        let path = Path::default().child(offered);
        self.add(None, self.question(&path, problem, &Ask::Missing, &Value::Null));
    }

    /// Asks about each number within `value` that is too long to be compared quickly.
    pub(crate) fn outsized_numbers(&mut self, value: &Value, path: &Path, root: &Value) {
        charge(work::of_value(value));
        if self.asked.len() >= MAX_QUESTIONS || !has_outsized(value) {
            return;
        }
        match value {
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.outsized_numbers(item, &path.with(Step::Index(index)), root);
                }
            }
            Value::Object(members) => {
                for (name, member) in members {
                    self.outsized_numbers(member, &path.child(name), root);
                }
            }
            _ => self.wrong(path, format!("`{path}` has more than {MAX_DIGITS} digits."), root),
        }
    }

    pub(crate) fn must_be_object(&mut self, path: &Path) {
        if self.asked.len() >= MAX_QUESTIONS {
            return;
        }
        self.add(None, self.question(path, format!("`{path}` must be an object."), &Ask::Missing, &Value::Null));
    }

    pub(crate) fn unsendable(&mut self, unsendable: Unsendable, root: &Value) {
        let path = Path::default().child(&unsendable.argument);
        let given = quoted(&root[&unsendable.argument]);
        let problem = format!("`{path}` cannot be sent: {}.", unsendable.problem);
        let question = self.question(&path, problem, &Ask::Unusable { given: &given }, root);
        self.add(Some(path), Question { accepts: unsendable.accepts, ..question });
    }

    /// The questions, or `None` if one concerns a value that the model did not choose.
    pub(crate) fn finish(self, is_supplied: impl Fn(&Path) -> bool) -> Option<Vec<Question>> {
        if self.asked.iter().any(|(path, _)| path.as_ref().is_some_and(&is_supplied)) {
            return None;
        }
        Some(self.asked.into_iter().map(|(_, question)| question).collect())
    }

    fn explain_error(&mut self, error: &ValidationError<'_>, root: &Value) {
        if self.asked.len() >= MAX_QUESTIONS {
            return;
        }
        let path = locate(error, root);
        match error.kind() {
            Kind::Required { property } => {
                let path = path.child(&json::plain(property));
                let question = self.question(&path, format!("`{path}` is required."), &Ask::Missing, root);
                self.add(Some(path), question);
            }
            Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
                for name in unexpected.iter().take(MAX_QUESTIONS) {
                    self.unknown(&path, name, root);
                }
            }
            Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
                let errors = telling_errors(error, context);
                if errors.is_empty() {
                    self.wrong(&path, format!("`{path}` fits none of the forms that it may take."), root);
                }
                for error in errors {
                    self.explain_error(error, root);
                }
            }
            Kind::OneOfMultipleValid { .. } => {
                self.wrong(&path, format!("`{path}` fits more than one of its forms, and must fit exactly one."), root);
            }
            Kind::Type { .. } | Kind::Enum { .. } | Kind::Constant { .. } | Kind::Format { .. } => {
                self.wrong(&path, format!("`{path}` cannot be {}.", quoted(path.within(root))), root);
            }
            _ => {
                let cause = clip(&error.masked_with("the value").to_string(), 300);
                self.wrong(&path, format!("`{path}`: {cause}."), root);
            }
        }
    }

    fn wrong(&mut self, path: &Path, problem: String, root: &Value) {
        let value = path.within(root);
        let given = quoted(value);
        let shape = self.shape(path, root);
        let layout = shape.each().chain(shape.item(0).each()).find_map(|branch| dates::wanted(&branch));
        let meaning = value.as_str().zip(layout).map(|(text, layout)| dates::read(&narrow(text), &layout, self.moment));
        let question = match meaning {
            Some(Meaning::Unsure(readings)) => {
                let problem =
                    format!("`{path}` is {given}, which may mean {}. Have the user confirm it.", readings.join(" or "));
                let question = self.question(path, problem, &Ask::Confirm { given: &given, readings: &readings }, root);
                let choices: Vec<Value> = readings.into_iter().map(Value::from).collect();
                let default = match choices.as_slice() {
                    [only] => Some(only.clone()),
                    _ => None,
                };
                Question { default, choices, ..question }
            }
            Some(Meaning::Impossible) => {
                let problem = format!("`{path}` is {given}, which is not in the calendar.");
                self.question(path, problem, &Ask::NoSuchDate { given: &given }, root)
            }
            _ => self.question(path, problem, &Ask::Wrong { given: &given }, root),
        };
        self.add(Some(path.clone()), question);
    }

    fn question(&self, path: &Path, problem: String, ask: &Ask<'_>, root: &Value) -> Question {
        charge(QUESTION_STEPS);
        let shape = self.shape(path, root);
        let field = path.to_string();
        let label = match shape.keyword("title").and_then(Value::as_str) {
            Some(title) if !path.0.is_empty() => title,
            _ => &field,
        };
        let choices = shape.choices().or_else(|| shape.item(0).choices()).unwrap_or_default();
        Question {
            problem,
            accepts: wording::accepts(&shape, Language::English),
            question: ask.sentence(label, &wording::accepts(&shape, self.language), self.language),
            choices: choices.into_iter().take(MAX_CHOICES).cloned().collect(),
            default: shape.keyword("default").cloned(),
            field,
        }
    }

    fn shape(&self, path: &Path, root: &Value) -> Shape<'a> {
        Shape::root(self.schema, self.keywords).at(path, root)
    }

    fn add(&mut self, path: Option<Path>, mut question: Question) {
        if self.asked.len() >= MAX_QUESTIONS || self.asked.iter().any(|(_, asked)| asked.field == question.field) {
            return;
        }
        let offered = json::size(&(&question.choices, &question.default));
        if self.offered_bytes + offered > OFFERED_BYTES {
            question.choices.clear();
            question.default = None;
        } else {
            self.offered_bytes += offered;
        }
        self.asked.push((path, question));
    }
}

fn quoted(value: &Value) -> String {
    charge(work::of_value(value));
    clip(&value.to_string(), QUOTED_LENGTH)
}

/// The path of the value that `error` is about. Its JSON Pointer does not say whether `0` is an index or a name,
/// so the value decides.
fn locate(error: &ValidationError<'_>, root: &Value) -> Path {
    let mut path = Path::default();
    let mut value = root;
    for token in error.instance_path().as_str().split('/').skip(1) {
        let name = token.replace("~1", "/").replace("~0", "~");
        match name.parse::<usize>() {
            Ok(index) if value.is_array() => {
                value = &value[index];
                path.0.push(Step::Index(index));
            }
            _ => {
                value = &value[&name];
                path.0.push(Step::Name(name));
            }
        }
    }
    path
}

/// The errors of the one branch of a union that the value is evidently meant for. If that is not
/// evident, those that every branch in question has, such as a missing or unknown tag.
fn telling_errors<'e>(
    union: &ValidationError<'_>,
    branches: &'e [Vec<ValidationError<'static>>],
) -> Vec<&'e ValidationError<'static>> {
    let depth = |error: &ValidationError<'_>| error.instance_path().as_str().matches('/').count();
    let rules_out = |error: &ValidationError<'_>| match (error.kind(), depth(error).saturating_sub(depth(union))) {
        (Kind::Type { .. } | Kind::Enum { .. } | Kind::Constant { .. } | Kind::FalseSchema, 0) => true,
        // A member with one allowed value is the tag that tells the branches apart.
        (Kind::Constant { .. }, 1) => true,
        (Kind::Enum { options }, 1) => options.as_array().is_some_and(|options| options.len() == 1),
        _ => false,
    };
    let is_same = |one: &ValidationError<'_>, other: &ValidationError<'_>| {
        charge(work::of_text(one.instance_path().as_str()));
        one.instance_path().as_str() == other.instance_path().as_str()
            && match (one.kind(), other.kind()) {
                (Kind::Required { property }, Kind::Required { property: other }) => property == other,
                _ => depth(one) > depth(union) && rules_out(one) && rules_out(other),
            }
    };
    let without = |excludes: &dyn Fn(&ValidationError<'_>) -> bool| -> Vec<_> {
        branches.iter().filter(|errors| !errors.iter().any(excludes)).collect()
    };
    let mut possible = without(&rules_out);
    if possible.is_empty() {
        // No branch has the value's tag, so only those of another type are ruled out.
        possible = without(&|error| depth(error) == depth(union) && rules_out(error));
    }
    let Some((first, others)) = possible.split_first() else { return Vec::new() };
    let is_common = |error: &_| others.iter().all(|errors| errors.iter().any(|other| is_same(error, other)));
    first.iter().filter(|error| is_common(*error)).collect()
}
