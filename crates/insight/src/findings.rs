//! Turns the record into a to-do list. Each item has its evidence and a fix.

mod arguments;
mod changes;
mod choices;
mod repeats;
mod traffic;

use std::collections::BTreeMap;

use reach_catalog::Catalog;
use reach_core::{AuditEvent, AuditRecord, Detail, HistoryQuery, Inspector, Language, StoreError};
use serde::Serialize;

use crate::Period;
use crate::counting::Sum;

/// How many of the latest calls that did not go smoothly are read.
const SAMPLE: u32 = 2000;

/// How many times something must happen before it is taken for more than an accident.
const OFTEN: usize = 3;

/// How many calls a finding names.
const EXAMPLES: usize = 5;
const MAX_FINDINGS: usize = 100;

/// One thing to do.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// A stable name for what was found.
    pub kind: &'static str,
    /// How soon to do it.
    pub severity: Severity,
    /// The tool, receptor or scene that it is about.
    pub subject: String,
    /// That tool, if it is one of the catalog's.
    pub tool: Option<String>,
    /// What is wrong.
    pub title: String,
    /// How that is known.
    pub evidence: String,
    /// What to do.
    pub fix: String,
    /// Settings that would do it.
    pub snippet: Option<String>,
    /// Some calls that show it.
    pub calls: Vec<String>,
}

/// How soon something should be done.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Users are affected now.
    High,
    /// Some calls go wrong.
    Medium,
    /// It could be better.
    Low,
}

/// What findings are drawn from.
struct Evidence<'a> {
    store: Inspector<'a>,
    catalog: &'a Catalog,
    language: Language,
    period: Period,
    by_tool: BTreeMap<&'a str, Sum>,
    /// The latest calls that did not go smoothly, newest first.
    troubled: Vec<AuditRecord>,
    /// How often each tool was called in the time that `troubled` covers.
    sampled: BTreeMap<&'a str, Sum>,
    /// The latest feedback, newest first.
    feedback: Vec<AuditRecord>,
}

/// A title, evidence and a fix, in one language.
type Words = [String; 3];

/// What the calls of `period` show, the most urgent first.
pub async fn findings(
    store: Inspector<'_>,
    catalog: &Catalog,
    period: Period,
    language: Language,
) -> Result<Vec<Finding>, StoreError> {
    let recent = HistoryQuery { since: Some(period.since), limit: SAMPLE, ..HistoryQuery::default() };
    let mut troubled = store.log().history(HistoryQuery { is_troubled: true, ..recent.clone() }).await?;
    let cut_at = match troubled.last() {
        Some(oldest) if troubled.len() == SAMPLE as usize => Some(oldest.at),
        _ => None,
    };
    troubled.retain(|call| call.lookup_for.is_none() && call.fallback_for.is_none());
    let tallies = period.tallies(store.log(), &Detail::Tools).await?;
    let sampled = match cut_at {
        Some(since) => Some(Period::new(since, None, period.until).tallies(store.log(), &Detail::Tools).await?),
        None => None,
    };
    let feedback = HistoryQuery { event: Some(AuditEvent::Feedback), limit: SAMPLE / 4, ..recent };
    let evidence = Evidence {
        store,
        catalog,
        language,
        period,
        by_tool: Sum::by(&tallies, |key| &key.tool),
        troubled,
        sampled: Sum::by(sampled.as_ref().unwrap_or(&tallies), |key| &key.tool),
        feedback: store.log().history(feedback).await?,
    };
    let mut found = evidence.of_traffic().await?;
    found.extend(evidence.of_changes().await?);
    found.extend(evidence.of_arguments().await?);
    found.extend(evidence.of_choices().await?);
    found.extend(evidence.of_repeats().await?);
    // Unreadable rows are looked for last, so that every row which the others have come across is known.
    found.extend(evidence.of_unreadable_rows().await?);
    found.sort_by_key(|finding| finding.severity);
    found.truncate(MAX_FINDINGS);
    Ok(found)
}

impl Finding {
    /// A finding that names no tool and no calls.
    pub fn new(kind: &'static str, severity: Severity, subject: &str, [title, evidence, fix]: Words) -> Self {
        Self {
            kind,
            severity,
            subject: subject.to_owned(),
            tool: None,
            title,
            evidence,
            fix,
            snippet: None,
            calls: Vec::new(),
        }
    }

    fn shown_by<'a>(self, calls: impl IntoIterator<Item = &'a AuditRecord>) -> Self {
        Self { calls: calls.into_iter().filter_map(|call| call.call_id.clone()).take(EXAMPLES).collect(), ..self }
    }

    fn with_snippet(self, snippet: String) -> Self {
        Self { snippet: Some(snippet), ..self }
    }
}

impl Evidence<'_> {
    fn finding(
        &self,
        kind: &'static str,
        severity: Severity,
        subject: &str,
        english: Words,
        chinese: Words,
    ) -> Finding {
        let tool = self.catalog.tool(subject).map(|tool| tool.name.clone());
        Finding { tool, ..Finding::new(kind, severity, subject, self.language.pick(english, chinese)) }
    }

    fn troubled_of<'a>(&'a self, tool: &'a str) -> impl Iterator<Item = &'a AuditRecord> {
        self.troubled.iter().filter(move |call| call.tool.as_deref() == Some(tool))
    }

    /// The troubled calls under each key that `keys` gives for them, the largest group first.
    fn grouped<'a, K: Ord, I: IntoIterator<Item = K>>(
        &'a self,
        keys: impl Fn(&'a AuditRecord) -> I,
    ) -> Vec<(K, Vec<&'a AuditRecord>)> {
        let mut groups = BTreeMap::<K, Vec<&AuditRecord>>::new();
        for call in &self.troubled {
            for key in keys(call) {
                let group = groups.entry(key).or_default();
                if group.last().is_none_or(|last| last.seq != call.seq) {
                    group.push(call);
                }
            }
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, calls)| std::cmp::Reverse(calls.len()));
        groups
    }

    /// The next calls of the same conversation.
    async fn following(&self, call: &AuditRecord) -> Result<Vec<AuditRecord>, StoreError> {
        const WITHIN: jiff::SignedDuration = jiff::SignedDuration::from_mins(10);
        let query = HistoryQuery {
            caller: call.caller.clone(),
            user: call.user.clone(),
            session: call.session.clone(),
            since: Some(call.at),
            until: call.at.checked_add(WITHIN).ok(),
            oldest_first: true,
            limit: 4,
            ..HistoryQuery::default()
        };
        let is_next = |next: &AuditRecord| {
            next.call_id > call.call_id
                && next.lookup_for.is_none()
                && (&next.user, &next.session) == (&call.user, &call.session)
        };
        Ok(self.store.log().history(query).await?.into_iter().filter(is_next).collect())
    }
}

fn tool_of(call: &AuditRecord) -> &str {
    call.tool.as_deref().unwrap_or_default()
}

/// A caller's text as a YAML value, on one line.
fn quoted(text: &str) -> String {
    reach_core::json::compact(&reach_core::text::one_line(text))
}
