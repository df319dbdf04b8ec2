//! Compares real replies with a tool's schema, and with its own earlier replies.

mod shape;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use jiff::Timestamp;
use reach_arguments::Validator;
use reach_catalog::Tool;
use reach_core::{AuditLog, AuditRecord, HistoryQuery, Language, MASK, Schema, Status, StoreError};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::shape::{Field, Shape};

/// How many replies are taken from each end of the period.
const SAMPLES: u32 = 100;

/// How many of the latest are held against a schema.
const CHECKED: usize = 20;

/// How many replies must agree, before a change and after it.
const AGREEING: usize = 3;

/// What one look at one receptor found. Its JSON form is part of the store's format.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    /// When it was taken.
    pub at: Timestamp,
    /// What it found.
    pub drifts: Vec<Drift>,
}

/// One way in which an upstream no longer fits a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Drift {
    /// The tool.
    pub tool: String,
    /// What has happened.
    pub kind: Kind,
    /// The field, or the fault.
    pub detail: String,
    /// A call that shows it.
    pub call_id: Option<String>,
}

/// What can happen to an upstream.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// It has an operation that the receptor lacks.
    Added,
    /// It describes the operation differently.
    Changed,
    /// It no longer has it.
    Removed,
    /// Replies do not fit their schema.
    StraysFromSchema,
    /// Replies have a new field.
    FieldAdded,
    /// They have lost one.
    FieldRemoved,
    /// One has another type.
    FieldRetyped,
}

/// What a tool's replies show.
#[derive(Debug, Default)]
pub struct Replies {
    /// How many were looked at.
    pub samples: usize,
    /// Where they stray.
    pub drifts: Vec<Drift>,
    /// The schema that the latest have in common, if the tool has none.
    pub inferred: Option<Value>,
}

impl Kind {
    /// Whether something that worked may have stopped working.
    pub fn breaks(self) -> bool {
        !matches!(self, Self::Added | Self::FieldAdded)
    }
}

impl Drift {
    /// A drift that no call shows.
    pub fn new(tool: &str, kind: Kind, detail: &str) -> Self {
        Self { tool: tool.to_owned(), kind, detail: detail.to_owned(), call_id: None }
    }

    /// What has happened, without a full stop.
    pub fn sentence(&self, language: Language) -> String {
        let (english, chinese) = match self.kind {
            Kind::Added => ("the upstream offers it, and it is not imported", "上游提供了它，但尚未导入"),
            Kind::Changed => ("the upstream describes it differently", "上游对它的描述变了"),
            Kind::Removed => ("the upstream no longer has it", "上游已不再提供它"),
            Kind::StraysFromSchema => ("replies stray from their schema", "返回不符合其结构定义"),
            Kind::FieldAdded => ("replies have a new field", "返回多了字段"),
            Kind::FieldRemoved => ("replies have lost a field", "返回少了字段"),
            Kind::FieldRetyped => ("a field has another type", "字段的类型变了"),
        };
        let detail = if self.detail.is_empty() { String::new() } else { format!(" ({})", self.detail) };
        format!("{}{detail}", language.pick(english, chinese))
    }
}

impl Replies {
    /// Looks at the recorded results of `tool` from `since` on. `documented` is the upstream's own schema of its reply.
    pub async fn of(
        store: &dyn AuditLog,
        tool: &Tool,
        documented: Option<&Schema>,
        since: Timestamp,
    ) -> Result<Self, StoreError> {
        let samples = samples(store, tool, since).await?;
        let shapes: Vec<Shape> = samples.iter().map(|(_, result)| Shape::of(result)).collect();
        let shown = |kind, detail: String, index: usize| Drift {
            call_id: samples[index].0.call_id.clone(),
            ..Drift::new(&tool.name, kind, &detail)
        };
        let mut drifts: Vec<Drift> =
            changes(&shapes).into_iter().map(|(kind, detail, index)| shown(kind, detail, index)).collect();

        // What is recorded has been through the tool's `result`, so the upstream's schema does not describe it.
        let documented = match documented {
            Some(schema) if tool.projection.is_none() => Validator::new(&schema.full()).ok(),
            _ => None,
        };
        let mut inferred = None;
        if let Some(validator) = tool.returns.as_ref().map(|returns| &returns.validator).or(documented.as_ref()) {
            for (violation, index) in violations(validator, &samples).into_iter().take(AGREEING) {
                drifts.push(shown(Kind::StraysFromSchema, violation, index));
            }
        } else if !samples.is_empty() {
            let latest = &shapes[shapes.len().saturating_sub(SAMPLES as usize)..];
            inferred = Some(Shape::schema(latest));
        }
        Ok(Self { samples: samples.len(), drifts, inferred })
    }
}

/// The ways in which the latest samples stray from a schema, each with the index of the last that does.
fn violations(validator: &Validator, samples: &[(AuditRecord, Value)]) -> BTreeMap<String, usize> {
    let mut violations = BTreeMap::new();
    for (index, (_, result)) in samples.iter().enumerate().skip(samples.len().saturating_sub(CHECKED)) {
        if let Some(violation) = validator.first_fault_outside(result, MASK) {
            violations.insert(violation, index);
        }
    }
    violations
}

/// The first and the latest whole results of this version, oldest first.
async fn samples(store: &dyn AuditLog, tool: &Tool, since: Timestamp) -> Result<Vec<(AuditRecord, Value)>, StoreError> {
    let query = HistoryQuery {
        tool: Some(tool.name.clone()),
        statuses: vec![Status::Success],
        since: Some(since),
        limit: SAMPLES,
        ..HistoryQuery::default()
    };
    let latest = store.history(query.clone()).await?;
    let before = latest.last().and_then(|last| last.seq);
    let first = store.history(HistoryQuery { oldest_first: true, before, ..query }).await?;
    // A lookup's record keeps only the fields that a rule used.
    let is_whole =
        |record: &AuditRecord| record.version == tool.label && !record.degraded && record.result_fields.is_none();
    let with_result = |mut record: AuditRecord| record.result.take().map(|result| (record, Value::from(result)));
    Ok(first.into_iter().chain(latest.into_iter().rev()).filter(is_whole).filter_map(with_result).collect())
}

/// The fields that were one way in all replies up to some point, and another way in all after it.
/// Each comes with the index of the latest reply that shows it.
fn changes(shapes: &[Shape]) -> Vec<(Kind, String, usize)> {
    let change = |path: &Vec<shape::Step>| {
        let seen: Vec<(usize, Field)> =
            shapes.iter().enumerate().filter_map(|(index, shape)| Some((index, shape.at(path)?))).collect();
        let runs: Vec<_> = seen.chunk_by(|one, other| one.1 == other.1).collect();
        let [before, after] = runs[..] else { return None };
        if before.len() < AGREEING || after.len() < AGREEING {
            return None;
        }
        let name = shape::name(path);
        let (_, earlier) = before[0];
        let (index, now) = *after.last()?;
        Some(match (earlier, now) {
            (Field::Typed(was), Field::Typed(is)) => (Kind::FieldRetyped, format!("{name}: {was} → {is}"), index),
            (Field::Typed(_), Field::Absent) => (Kind::FieldRemoved, name, index),
            (Field::Absent, _) => (Kind::FieldAdded, name, index),
        })
    };
    Shape::paths(shapes).into_iter().filter_map(change).take(CHECKED).collect()
}
