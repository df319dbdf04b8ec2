//! An index of the audit log. It follows the log in batches, so that no call's commit pays for it.

use std::collections::HashSet;
use std::sync::LazyLock;

use jiff::Timestamp;
use reach_core::{AuditEvent, AuditRecord, HistoryQuery, Status};
use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, Statement, params, params_from_iter};

use super::insertion::Insertion;
use super::listing::Lister;
use super::{parse, tallies};
use crate::digest::{Changes, Digest};

/// How many records are indexed in one commit, which calls wait for.
const BATCH: i64 = 500;

/// How much later than its `at` a record may have been appended, in milliseconds.
const LATENESS: i64 = 60_000;

const EARLIER: &str = "SELECT seq, record FROM audit INDEXED BY audit_by_call CROSS JOIN history USING (seq)
    WHERE record ->> 'call_id' = ?1 AND seq <= ?2 AND event IS NULL ORDER BY audit.seq DESC LIMIT 1";

/// Adds rows to the index. With any other way than `OR IGNORE` to resolve a conflict, SQLite copies each page that a row changes.
static INSERT: LazyLock<Insertion> =
    LazyLock::new(|| Insertion::new("INSERT OR IGNORE INTO history VALUES {rows}", 14));

/// The next records of the log.
pub(crate) struct Batch {
    /// The store's revision when it was read. A restore raises that, and gives the same places other records.
    revision: i64,
    after: i64,
    last: i64,
    pub(crate) left: u64,
    records: Vec<(i64, Digest)>,
}

/// Reads what is to be indexed next, if there is anything. A record that cannot be read is for `verify` to report.
pub(crate) fn next_batch(connection: &Connection) -> rusqlite::Result<Option<Batch>> {
    let (revision, after, end): (i64, i64, Option<i64>) = connection
        .prepare_cached("SELECT revision, indexed_to, (SELECT max(seq) FROM audit) FROM store")?
        .query_row([], |row| row.try_into())?;
    let mut select = connection.prepare_cached("SELECT seq, record FROM audit WHERE seq > ?1 ORDER BY seq LIMIT ?2")?;
    let mut rows = select.query([after, BATCH])?;
    let mut records = Vec::new();
    let mut last = after;
    while let Some(row) = rows.next()? {
        last = row.get(0)?;
        if let Ok(digest) = parse(row.get_ref(1)?.as_bytes()?) {
            records.push((last, digest));
        }
    }
    if last <= after {
        return Ok(None);
    }
    // Only a call's latest step is listed, and most writes begin and end within one batch.
    let mut listed = HashSet::new();
    let is_latest = |(_, record): &(i64, Digest)| !record.event.is_step() || listed.insert(record.call_id.clone());
    let mut records: Vec<_> = records.into_iter().rev().filter(is_latest).collect();
    records.reverse();
    let left = end.and_then(|end| (end - last).try_into().ok()).unwrap_or(0);
    Ok(Some(Batch { revision, after, last, left, records }))
}

/// Indexes `batch`, and says whether it did. Another process may have indexed or restored the log meanwhile.
pub(crate) fn apply(connection: &Connection, batch: &Batch) -> rusqlite::Result<bool> {
    let advance = "UPDATE store SET indexed_to = ?2 WHERE indexed_to = ?1 AND revision = ?3";
    if connection.execute(advance, [batch.after, batch.last, batch.revision])? == 0 {
        return Ok(false);
    }
    let mut listed = Vec::with_capacity(batch.records.len());
    let mut changes = Changes::default();
    let mut earlier = connection.prepare_cached(EARLIER)?;
    for (seq, record) in &batch.records {
        let event = match record.event {
            AuditEvent::Held | AuditEvent::Intent | AuditEvent::Waiting | AuditEvent::Outcome => None,
            AuditEvent::Feedback | AuditEvent::Shadow | AuditEvent::Replayed => Some(record.event.to_string()),
            AuditEvent::Refused | AuditEvent::Gap | AuditEvent::Change => continue,
        };
        // A call in doubt ends a second time when it is settled, and counts once.
        if event.is_none()
            && let Some(earlier) = take_earlier(connection, &mut earlier, record, batch.after)?
        {
            changes.count(&earlier, -1);
        }
        changes.count(record, 1);
        listed.push((seq, event, record));
    }
    INSERT.run(connection, &listed, |(seq, event, record), bind| {
        bind(params![
            seq,
            record.at.as_millisecond(),
            event,
            record.is_troubled(),
            record.status.map(Status::as_str),
            record.code().map(|code| code.to_string()),
            record.tool,
            record.receptor,
            record.version.as_deref().unwrap_or(reach_core::names::BASE),
            record.caller,
            record.user,
            record.session,
            record.scene,
            record.trace_id,
        ])
    })?;
    tallies::save(connection, changes)?;
    Ok(true)
}

/// Removes the earlier step of `record`'s call from the index, and gives it.
fn take_earlier(
    connection: &Connection,
    select: &mut Statement<'_>,
    record: &Digest,
    up_to: i64,
) -> rusqlite::Result<Option<Digest>> {
    let found: Option<(i64, String)> =
        select.query_row(params![record.call_id, up_to], |row| row.try_into()).optional()?;
    let Some((earlier, text)) = found else { return Ok(None) };
    connection.prepare_cached("DELETE FROM history WHERE seq = ?1")?.execute([earlier])?;
    Ok(parse(text.as_bytes()).ok())
}

pub(crate) fn search(lister: Lister<'_>, query: &HistoryQuery) -> rusqlite::Result<Vec<AuditRecord>> {
    let is_troubled = query.needs_trouble();
    let text = |value: &Option<String>| value.clone().map(Value::Text);
    // The first nine have an index, and the first of those that is set is likely to match least.
    let filters = [
        ("trace_id", text(&query.trace_id)),
        ("session", text(&query.session)),
        ("user", text(&query.user)),
        ("event", query.event.map(|event| event.to_string().into())),
        ("troubled", is_troubled.then_some(1.into())),
        ("tool", text(&query.tool)),
        ("scene", text(&query.scene)),
        ("receptor", text(&query.receptor)),
        ("caller", text(&query.caller)),
        ("code", query.code.map(|code| code.to_string().into())),
        ("version", text(&query.version)),
        ("record ->> 'tenant'", text(&query.tenant)),
    ];
    let index = filters[..9].iter().find(|(_, value)| value.is_some());
    let (leading, index, joined) = match index {
        Some((column, _)) => ("history", format!("INDEXED BY history_by_{column}"), "audit"),
        None if query.tenant.is_some() => ("audit", "INDEXED BY audit_by_tenant".to_owned(), "history"),
        None => ("history", "NOT INDEXED".to_owned(), "audit"),
    };
    let (mut conditions, values): (String, Vec<Value>) =
        filters.into_iter().filter_map(|(column, value)| Some((format!(" AND {column} = ?"), value?))).unzip();
    if !query.statuses.is_empty() {
        let statuses: Vec<&str> = query.statuses.iter().copied().map(Status::as_str).collect();
        conditions += &format!(" AND status IN ('{}')", statuses.join("', '"));
    }
    // A partial index is used only if its condition is written out.
    if is_troubled {
        conditions += " AND troubled = 1";
    }
    if query.event.is_none() {
        conditions += " AND event IS NULL";
    }

    // Places in the log follow time closely, so a period is first turned into a range of them.
    let place = |sql: &str, millisecond: Option<i64>| {
        lister.connection.prepare_cached(sql)?.query_row([millisecond], |row| row.get::<_, i64>(0)).optional()
    };
    let [since, until] = [query.since, query.until].map(|moment| moment.map(Timestamp::as_millisecond));
    let first = place("SELECT seq FROM history WHERE at < ?1 ORDER BY at DESC LIMIT 1", since.map(|at| at - LATENESS))?
        .unwrap_or(0);
    let end = place("SELECT seq FROM history WHERE at >= ?1 ORDER BY at LIMIT 1", until.map(|at| at + LATENESS))?
        .unwrap_or(i64::MAX);
    let since = since.unwrap_or(0);
    let until = until.unwrap_or(i64::MAX);
    let order = if query.oldest_first { "ASC" } else { "DESC" };
    let before = query.before.unwrap_or(end).min(end);
    let source = format!(
        "{leading} {index} CROSS JOIN {joined} USING (seq)
         WHERE {leading}.seq >= {first} AND {leading}.seq < {before} AND at >= {since} AND at < {until}{conditions}
         ORDER BY {leading}.seq {order}"
    );
    lister.records(&source, params_from_iter(values), query.limit)
}

/// Forgets a batch of what was derived from records that have been pruned, and says how much.
pub(crate) fn prune(connection: &Connection) -> rusqlite::Result<usize> {
    let sql = "DELETE FROM history WHERE seq IN (SELECT seq FROM history
               WHERE seq < coalesce((SELECT min(seq) FROM audit), (SELECT indexed_to + 1 FROM store)) LIMIT 1000)";
    connection.execute(sql, [])
}
