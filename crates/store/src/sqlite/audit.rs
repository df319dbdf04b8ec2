//! The table of audit records.

use std::sync::LazyLock;

use jiff::Timestamp;
use reach_core::{AuditQuery, AuditRecord, Checkpoint, Status, Verification};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::Sql;
use super::insertion::Insertion;
use super::listing::Lister;
use crate::chain::{BATCH, Chain, Link, Mark};

static INSERT: LazyLock<Insertion> =
    LazyLock::new(|| Insertion::new("INSERT INTO audit (seq, record, mac) VALUES {rows}", 3));

pub(super) fn append(connection: &Connection, chain: &Chain, records: &[impl AsRef<str>]) -> rusqlite::Result<()> {
    let last = connection
        .prepare_cached("SELECT seq, mac FROM audit ORDER BY seq DESC LIMIT 1")?
        .query_row([], link)
        .optional()?;
    let mut last = match last {
        Some(last) => last,
        None => start(connection, chain)?,
    };
    INSERT.run(connection, records, |record, bind| {
        last = chain.next(&last, record.as_ref().as_bytes());
        bind(params![last.seq, record.as_ref(), last.mac])
    })
}

pub(super) fn verify(
    connection: &Connection,
    chain: &Chain,
    checkpoint: Option<Checkpoint>,
    progress: fn(u64),
) -> rusqlite::Result<Verification> {
    // Everything is read from one snapshot, or another process's pruning would look like a removal.
    let _snapshot = connection.unchecked_transaction()?;
    let mut walk = chain.walk(checkpoint, progress);
    walk.begin(0, &sealed_start(connection)?);
    let mut statement = connection.prepare("SELECT seq, mac, record FROM audit ORDER BY seq")?;
    let mut rows = statement.query([])?;
    while walk.is_sound()
        && let Some(row) = rows.next()?
    {
        walk.step(link(row)?, row.get_ref(2)?.as_bytes()?);
    }
    walk.end(None);
    Ok(walk.finish())
}

/// Removes a batch of the oldest records from before `from`, and says how many.
pub(super) fn prune(connection: &Connection, chain: &Chain, from: Timestamp) -> rusqlite::Result<usize> {
    let mut start = start(connection, chain)?;
    let mut statement = connection.prepare_cached("SELECT seq, mac, record FROM audit ORDER BY seq LIMIT ?1")?;
    let mut rows = statement.query([BATCH])?;
    while let Some(row) = rows.next()?
        && chain.may_prune(&start, &link(row)?, row.get_ref(2)?.as_bytes()?, from)
    {
        start = link(row)?;
    }
    drop(rows);
    let removed = connection.execute("DELETE FROM audit WHERE seq <= ?1", [start.seq])?;
    if removed > 0 {
        connection.execute("UPDATE store SET anchor = ?1", [chain.seal(Mark::Start, 0, &start).sql()?])?;
    }
    Ok(removed)
}

pub(super) fn sealed_start(connection: &Connection) -> rusqlite::Result<Vec<u8>> {
    connection.query_row("SELECT anchor FROM store", [], |row| row.get(0))
}

fn start(connection: &Connection, chain: &Chain) -> rusqlite::Result<Link> {
    chain.open(Mark::Start, 0, &sealed_start(connection)?).sql()
}

/// Finds records. The filters read the records themselves, which the chain covers, and no copy in a column.
pub(super) fn search(lister: Lister<'_>, query: &AuditQuery) -> rusqlite::Result<Vec<AuditRecord>> {
    let field = |name: &str, value: Option<String>| value.map(|value| (format!("record ->> '{name}' = ?"), value));
    let moment = |relation: &str, moment: Option<Timestamp>| {
        moment.map(|moment| {
            (format!("unixepoch(record ->> 'at', 'subsec') {relation} unixepoch(?, 'subsec')"), moment.to_string())
        })
    };
    let filters = [
        field("call_id", query.call_id.clone()),
        field("trace_id", query.trace_id.clone()),
        field("session", query.session.clone()),
        field("caller", query.caller.clone()),
        field("user", query.user.clone()),
        field("tool", query.tool.clone()),
        field("status", query.status.map(Status::as_str).map(str::to_owned)),
        field("event", query.event.map(|event| event.to_string())),
        moment(">=", query.since),
        moment("<", query.until),
    ];
    let (conditions, values): (String, Vec<String>) =
        filters.into_iter().flatten().map(|(condition, value)| (format!(" AND {condition}"), value)).unzip();
    let after = query.after;
    let order = if query.newest_first { "DESC" } else { "ASC" };
    let sql = format!("SELECT seq, record FROM audit WHERE seq > {after}{conditions} ORDER BY seq {order}");
    lister.records(&sql, rusqlite::params_from_iter(values), query.limit)
}

fn link(row: &Row<'_>) -> rusqlite::Result<Link> {
    Ok(Link { seq: row.get(0)?, mac: row.get(1)? })
}
