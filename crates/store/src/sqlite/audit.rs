//! The table of audit records.

use std::borrow::Borrow;
use std::sync::LazyLock;

use jiff::Timestamp;
use reach_core::{AuditQuery, AuditRecord, Checkpoint, RecordText, Status, StoreError, Verification};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::Sql;
use super::insertion::Insertion;
use super::listing::Lister;
use crate::chain::{BATCH, Chain, Link, Mark, StoredRecord};
use crate::keys::Keys;
use crate::records::Amended;

pub(super) const EXAMINED_AT_ONCE: usize = 2000;

/// The columns that [`stored`] reads.
const SELECT: &str = "SELECT seq, mac, record, content, amendment FROM audit";

static INSERT: LazyLock<Insertion> =
    LazyLock::new(|| Insertion::new("INSERT INTO audit (seq, record, mac, content) VALUES {rows}", 4));

pub(super) fn append(
    connection: &Connection,
    keys: &Keys,
    records: &[impl Borrow<RecordText>],
) -> rusqlite::Result<()> {
    let last = connection
        .prepare_cached("SELECT seq, mac FROM audit ORDER BY seq DESC LIMIT 1")?
        .query_row([], link)
        .optional()?;
    let mut last = match last {
        Some(last) => last,
        None => start(connection, &keys.chain)?,
    };
    INSERT.run(connection, records, |record, bind| {
        let record: &RecordText = record.borrow();
        let content = keys.cipher.seal_content(record).sql()?;
        last = keys.chain.next(&last, record.facts.as_bytes(), content.as_deref());
        bind(params![last.seq, record.facts, last.mac, content])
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
    let mut statement = connection.prepare(&format!("{SELECT} ORDER BY seq"))?;
    let mut rows = statement.query([])?;
    while walk.is_sound()
        && let Some(row) = rows.next()?
    {
        walk.step(stored(row)?);
    }
    walk.end(None);
    Ok(walk.finish())
}

/// Removes a batch of the oldest records from before `from`, and says how many.
pub(super) fn prune(connection: &Connection, chain: &Chain, from: Timestamp) -> rusqlite::Result<usize> {
    let mut start = start(connection, chain)?;
    let mut statement = connection.prepare_cached(&format!("{SELECT} ORDER BY seq LIMIT ?1"))?;
    let mut rows = statement.query([BATCH])?;
    while let Some(row) = rows.next()?
        && chain.may_prune(&start, &stored(row)?, from)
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

/// The places of the next records of `user` after the place `after`.
pub(super) fn places_of(connection: &Connection, user: &str, after: i64) -> rusqlite::Result<Vec<i64>> {
    let sql = "SELECT seq FROM audit WHERE seq > ?2 AND record ->> 'user' = ?1 ORDER BY seq LIMIT 100";
    connection.prepare_cached(sql)?.query_map(params![user, after], |row| row.get(0))?.collect()
}

/// The next records that have not been looked at for encryption, and whether each has its content in the clear.
pub(super) fn unexamined(connection: &Connection) -> rusqlite::Result<Vec<(i64, bool)>> {
    let sql = "SELECT seq, content IS NULL AND amendment IS NULL AND record ->> 'call_id' IS NOT NULL FROM audit
        WHERE seq > (SELECT encrypted_to FROM store) ORDER BY seq LIMIT ?1";
    connection.prepare_cached(sql)?.query_map([EXAMINED_AT_ONCE as i64], |row| row.try_into())?.collect()
}

/// Stores what `change` makes of the record at `seq` and the link before it, and says whether it made anything.
pub(super) fn amend(
    connection: &Connection,
    chain: &Chain,
    seq: i64,
    change: impl FnOnce(&Link, &StoredRecord<'_>) -> Result<Option<Amended>, StoreError>,
) -> rusqlite::Result<bool> {
    let before = connection.prepare_cached("SELECT seq, mac FROM audit WHERE seq = ?1")?.query_row([seq - 1], link);
    let last = match before.optional()? {
        Some(last) => last,
        None => start(connection, chain)?,
    };
    let mut select = connection.prepare_cached(&format!("{SELECT} WHERE seq = ?1"))?;
    let amended = select.query_row([seq], |row| change(&last, &stored(row)?).sql()).optional()?;
    let Some(Amended { facts, content, amendment }) = amended.flatten() else { return Ok(false) };
    let sql = "UPDATE audit SET (record, content, amendment) = (?2, ?3, ?4) WHERE seq = ?1";
    connection.prepare_cached(sql)?.execute(params![seq, facts, content, amendment])?;
    Ok(true)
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
    // The `+` keeps SQLite from taking the index of tenants where that of calls finds far fewer rows.
    let tenant = if query.call_id.is_some() { "+(record ->> 'tenant') = ?" } else { "record ->> 'tenant' = ?" };
    let filters = [
        field("call_id", query.call_id.clone()),
        field("trace_id", query.trace_id.clone()),
        field("session", query.session.clone()),
        field("caller", query.caller.clone()),
        query.tenant.clone().map(|name| (tenant.to_owned(), name)),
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
    let source = format!("audit WHERE seq > {after}{conditions} ORDER BY seq {order}");
    lister.records(&source, rusqlite::params_from_iter(values), query.limit)
}

fn link(row: &Row<'_>) -> rusqlite::Result<Link> {
    Ok(Link { seq: row.get(0)?, mac: row.get(1)? })
}

fn stored<'a>(row: &'a Row<'_>) -> rusqlite::Result<StoredRecord<'a>> {
    Ok(StoredRecord {
        link: link(row)?,
        facts: row.get_ref(2)?.as_bytes()?,
        content: row.get_ref(3)?.as_bytes_or_null()?,
        amendment: row.get_ref(4)?.as_bytes_or_null()?,
    })
}
