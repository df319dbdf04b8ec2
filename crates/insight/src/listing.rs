//! Pages of calls, which can be narrowed to just those that a figure has counted.

use reach_core::{AuditEvent, AuditLog, AuditRecord, Code, HistoryQuery, Status, StoreError};
use serde::{Deserialize, Serialize};

use crate::with_replays;

const PAGE: usize = 50;

/// How often the index is asked for one page. Past that the page is short, and its `next` leads on.
const MAX_READS: usize = 40;

/// The calls that are wanted. The index answers `query`, and the rest is checked on each record.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// The filters that the index has.
    pub query: HistoryQuery,
    /// Only the calls of this class.
    pub class: Option<Class>,
    /// Only the calls that scores and charts count.
    pub is_counted: bool,
}

/// How charts divide the calls that did not succeed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// They went wrong.
    Errors,
    /// They were denied, sent back for more, or withdrawn.
    Refused,
}

/// One page of calls, without their results. The latest in the log comes first.
#[derive(Debug, Default, Serialize)]
pub struct CallPage {
    calls: Vec<AuditRecord>,
    /// The `before` of the next page, if there may be one.
    next: Option<i64>,
}

impl Selection {
    /// The first page of the selection.
    pub async fn page(&self, store: &dyn AuditLog) -> Result<CallPage, StoreError> {
        let mut page = CallPage { calls: Vec::new(), next: self.query.before };
        for _ in 0..MAX_READS {
            let records = self.read(store, page.next).await?;
            let is_last = records.len() <= PAGE;
            for record in records {
                let seq = record.seq;
                if self.takes(&record) {
                    if page.calls.len() == PAGE {
                        return Ok(page);
                    }
                    page.calls.push(AuditRecord { result: None, ..record });
                }
                page.next = seq;
            }
            if is_last {
                return Ok(CallPage { next: None, ..page });
            }
        }
        Ok(page)
    }

    /// One record more than a page holds, which tells whether another page follows.
    async fn read(&self, store: &dyn AuditLog, before: Option<i64>) -> Result<Vec<AuditRecord>, StoreError> {
        let mut query = HistoryQuery { before, limit: PAGE as u32 + 1, ..self.query.clone() };
        match self.class {
            Some(Class::Errors) => query.statuses = vec![Status::Failed, Status::Unknown],
            Some(Class::Refused) => query.statuses = vec![Status::Denied, Status::NeedsInput, Status::Failed],
            None => {}
        }
        // A conversation is not whole without the requests that were answered from an earlier one.
        let is_conversation = query.session.is_some() || query.trace_id.is_some();
        if is_conversation { with_replays(store, query).await } else { store.history(query).await }
    }

    fn takes(&self, record: &AuditRecord) -> bool {
        // A skipped step has the status `failed`, but is shown and counted as no failure.
        if record.code() == Some(Code::Skipped) {
            return !self.is_counted && self.class.is_none() && self.query.statuses.is_empty();
        }
        let class = record.code().map(|code| if code.is_error() { Class::Errors } else { Class::Refused });
        let is_of_class = self.class.is_none() || self.class == class;
        is_of_class && (!self.is_counted || self.counts(record))
    }

    /// Whether `record` is in the tallies that the query's names stand for.
    fn counts(&self, record: &AuditRecord) -> bool {
        let is_own_call = record.lookup_for.is_none() && record.fallback_for.is_none();
        // A call of a tool that did not exist at the time is tallied without the name.
        let is_under_name = self.query.tool.is_none() || record.receptor.is_some();
        record.event == AuditEvent::Outcome && is_own_call && is_under_name
    }
}
