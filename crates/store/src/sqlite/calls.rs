//! The table of calls. A call is stored encrypted, since it holds arguments and results unmasked.

use std::sync::LazyLock;

use jiff::Timestamp;
use reach_core::{Call, Claim, Claimant, Entry, Opened, PlanEntry, RecordText, State, StoreError};
use rusqlite::{Connection, OptionalExtension, Params, Row, ToSql, params};

use super::insertion::Insertion;
use super::{Sql, audit, notes, spending};
use crate::heads::LARGE;
use crate::keys::Keys;

/// Adds calls. An id may be there already: a plan that is taken over may have closed a step that its former
/// process still records.
static INSERT: LazyLock<Insertion> = LazyLock::new(|| {
    let sql = "INSERT INTO calls (id, state, revision, status, key, derived, resource, claimed_until, due_at, process, sealed)
        VALUES {rows} ON CONFLICT (id) DO NOTHING";
    Insertion::new(sql, 11)
});

static INSERT_PARTIES: LazyLock<Insertion> =
    LazyLock::new(|| Insertion::new("INSERT OR IGNORE INTO parties VALUES {rows}", 2));

const UPDATE: &str = "UPDATE calls
    SET (state, revision, status, key, derived, resource, claimed_until, due_at, process, sealed, overtaken)
    = (?2, ?3, ?4, ?5, iif(overtaken AND ?2 = 'ended', NULL, ?6), ?7, ?8, ?9, ?10, ?11, overtaken AND ?2 != 'running')
    WHERE id = ?1 AND revision = ?3 - 1";

/// Ends the derived claims of earlier writes to a resource. A call in doubt keeps its claim until the doubt ends.
const RETIRE: &str = "UPDATE calls SET derived = iif(state = 'in_doubt', derived, NULL), overtaken = 1
    WHERE resource = ?1 AND derived IS NOT NULL AND id != ?2 AND status IN ('success', 'unknown')";

/// The calls that may hold a digest. Any number of calls with keys of their own may share one, so each condition
/// follows the index.
const BY_KEY: &str = "key = ?1 AND claimed_until > ?2";
const BY_DERIVED: &str = "derived = ?1 AND claimed_until > ?2";
const IN_DOUBT: &str = "derived = ?1 AND (state != 'in_doubt') = 0 AND claimed_until > ?2";
const LATEST_NOT_REJECTED: &str =
    "derived = ?1 AND (state != 'in_doubt') = 1 AND (status = 'denied') = 0 AND claimed_until > ?2 ORDER BY id DESC";

/// Makes a call's callbacks due. The new version makes whoever has just seen the call unfinished look again.
/// `0` is the character after `/`.
const WAKE_CALLBACKS: &str = "UPDATE facts SET due_at = ?2, version = version + 1
    WHERE kind = 'callback' AND name > ?1 || '/' AND name < ?1 || '0'";

/// Stores a new call, unless its id or its claim is taken or its cost does not fit.
/// The transaction holds the write lock, so nobody can claim between the looking and the storing.
pub(crate) fn open(connection: &Connection, keys: &Keys, process: &str, entry: &Entry) -> rusqlite::Result<Opened> {
    if let Some(same) = select(connection, keys, "id = ?1", [&entry.call_id])?.pop() {
        return Ok(Opened::Taken(Box::new(same)));
    }
    for digest in entry.claim.sought() {
        if let Some(claimant) = claimant(connection, digest, entry.at)? {
            let first = select(connection, keys, "id = ?1", [&claimant.id])?.pop();
            return Ok(Opened::Taken(Box::new(first.ok_or(rusqlite::Error::QueryReturnedNoRows)?)));
        }
    }
    if let Some(unfit) = spending::charge(connection, &entry.charges)? {
        return Ok(Opened::OverBudget(unfit));
    }
    insert(connection, keys, process, std::slice::from_ref(entry))?;
    Ok(Opened::New)
}

pub(crate) fn insert(connection: &Connection, keys: &Keys, process: &str, entries: &[Entry]) -> rusqlite::Result<()> {
    INSERT.run(connection, entries, |entry, bind| with_row(keys, process, entry, bind))?;
    let listed: Vec<&Entry> = entries.iter().filter(|entry| entry.parties.is_some()).collect();
    INSERT_PARTIES.run(connection, &listed, |entry, bind| bind(params![entry.call_id, entry.parties]))?;
    notes::insert(connection, keys, entries.iter().flat_map(|entry| &entry.notes))?;
    let records: Vec<&RecordText> = entries.iter().filter_map(|entry| entry.record.as_ref()).collect();
    audit::append(connection, keys, &records)
}

pub(crate) fn advance(connection: &Connection, keys: &Keys, process: &str, entry: &Entry) -> rusqlite::Result<bool> {
    let updated = with_row(keys, process, entry, |row| connection.prepare_cached(UPDATE)?.execute(row))?;
    if updated == 0 {
        return Ok(false);
    }
    if entry.retires_earlier
        && let Some(resource) = &entry.claim.resource
    {
        connection.prepare_cached(RETIRE)?.execute([resource, &entry.call_id])?;
    }
    if matches!(entry.state, State::Ended | State::InDoubt) {
        connection.prepare_cached(WAKE_CALLBACKS)?.execute(params![entry.call_id, entry.at.as_millisecond()])?;
    }
    spending::charge(connection, &entry.charges)?;
    notes::insert(connection, keys, &entry.notes)?;
    audit::append(connection, keys, entry.record.as_slice())?;
    Ok(true)
}

pub(crate) fn advance_plan(
    connection: &Connection,
    keys: &Keys,
    process: &str,
    entry: &PlanEntry,
) -> rusqlite::Result<bool> {
    let sql =
        "UPDATE calls SET (state, revision, due_at, process) = (?2, ?3, ?4, ?5) WHERE id = ?1 AND revision = ?3 - 1";
    let row = params![entry.call_id, entry.state.as_str(), entry.revision, entry.due_at.as_millisecond(), process];
    if connection.prepare_cached(sql)?.execute(row)? == 0 {
        return Ok(false);
    }
    let sealed = keys.cipher.seal_plan_change(entry).sql()?;
    let sql = "INSERT OR REPLACE INTO plan_changes VALUES (?1, ?2, ?3)";
    connection.prepare_cached(sql)?.execute(params![entry.call_id, entry.revision, sealed])?;
    Ok(true)
}

/// The oldest large calls beyond `limit` bytes, and whether each is a plain read. They get at most half of the
/// `room` that the file could give them, so that a disk which fills up costs results before it costs records.
pub(crate) fn beyond(connection: &Connection, limit: u64, room: u64) -> rusqlite::Result<Vec<(String, bool)>> {
    let sql = format!(
        "WITH large AS MATERIALIZED ({LARGE}) SELECT id, is_plain FROM large
         WHERE bytes > min(?1, ((SELECT sum(size) FROM large) + ?2) / 2) / 2 ORDER BY id"
    );
    let [limit, room] = [limit, room].map(|bytes| bytes.min(1 << 60).cast_signed());
    connection.prepare_cached(&sql)?.query_map([limit, room], |row| row.try_into())?.collect()
}

/// Who holds `digest`. A call with that key counts first, then one in doubt, then the latest that was not rejected, then any.
pub(crate) fn claimant(connection: &Connection, digest: &str, now: Timestamp) -> rusqlite::Result<Option<Claimant>> {
    let read = |row: &Row<'_>| {
        let size: u32 = row.get(2)?;
        Ok(Claimant { id: row.get(0)?, revision: row.get(1)?, size: size as usize })
    };
    let find = |condition: &str| {
        let sql = format!("SELECT id, revision, length(sealed) FROM calls WHERE {condition} LIMIT 1");
        connection.prepare_cached(&sql)?.query_row(params![digest, now.as_millisecond()], read).optional()
    };
    if let Some(keyed) = find(BY_KEY)? {
        return Ok(Some(keyed));
    }
    // Most writes are new, and this one look shows that.
    let Some(any) = find(BY_DERIVED)? else { return Ok(None) };
    for condition in [IN_DOUBT, LATEST_NOT_REJECTED] {
        if let Some(preferred) = find(condition)? {
            return Ok(Some(preferred));
        }
    }
    Ok(Some(any))
}

pub(crate) fn select(
    connection: &Connection,
    keys: &Keys,
    condition: &str,
    params: impl Params,
) -> rusqlite::Result<Vec<Call>> {
    let mut select = connection.prepare_cached(&format!("SELECT id, sealed FROM calls WHERE {condition}"))?;
    select.query_map(params, |row| read(connection, keys, row)?.sql())?.collect()
}

/// The call whose id and sealed form are in `row`. The inner error says that it is damaged.
/// A plan's changes come from the same snapshot, since the statement of `row` is still running.
pub(super) fn read(connection: &Connection, keys: &Keys, row: &Row<'_>) -> rusqlite::Result<Result<Call, StoreError>> {
    let id = row.get_ref(0)?.as_str()?;
    let mut call = match keys.cipher.open_call(id, row.get_ref(1)?.as_blob()?) {
        Ok(call) if call.is_plan_under_way() => call,
        whole => return Ok(whole),
    };
    let mut select = connection.prepare_cached("SELECT sealed FROM plan_changes WHERE id = ?1 ORDER BY revision")?;
    let mut changes = select.query([id])?;
    while let Some(change) = changes.next()? {
        match keys.cipher.open_plan_change(id, change.get_ref(0)?.as_blob()?) {
            Ok(change) => call.catch_up_with(change),
            Err(damage) => return Ok(Err(damage)),
        }
    }
    Ok(Ok(call))
}

fn with_row<T>(
    keys: &Keys,
    process: &str,
    entry: &Entry,
    write: impl FnOnce(&[&dyn ToSql]) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    let claim = entry.claimed_until.and(Some(&entry.claim));
    write(params![
        entry.call_id,
        entry.state.as_str(),
        entry.revision,
        entry.status.as_str(),
        claim.and_then(Claim::own),
        claim.filter(|claim| claim.holds_derived).map(|claim| &claim.derived),
        entry.claim.resource,
        entry.claimed_until.map(|until| until.as_millisecond()),
        entry.due_at.as_millisecond(),
        process,
        keys.cipher.seal_call(&entry.call_id, &entry.call).sql()?,
    ])
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU32, Ordering};

    use rusqlite::limits::Limit;

    use super::*;
    use crate::sqlite::{compile_statements_once, migrations};

    /// A store with a plain read of each of these sizes, the oldest first.
    fn with_reads(sizes: impl IntoIterator<Item = u32>) -> Connection {
        let mut connection = Connection::open_in_memory().unwrap();
        compile_statements_once(&connection).unwrap();
        migrations::apply(&mut connection).unwrap();
        let sql = "INSERT INTO calls (id, state, revision, status, due_at, process, sealed)
            VALUES (?1, 'ended', 0, 'success', ?2, '', zeroblob(?3))";
        for (number, size) in (0_u32..).zip(sizes) {
            connection.execute(sql, params![number.to_string(), number, size]).unwrap();
        }
        connection
    }

    #[test]
    fn large_calls_are_weighed_without_being_loaded() {
        let connection = with_reads([100_000; 3]);
        // SQLite now refuses to load any of them.
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, 10_000).unwrap();

        let found = beyond(&connection, 400_000, u64::MAX).unwrap();

        assert_eq!(found, [("0".to_owned(), true)]);
    }

    #[test]
    fn small_calls_add_nothing_to_the_work_of_weighing_large_ones() {
        let steps_beside = |small_calls: usize| {
            let mut connection = with_reads([vec![100_000; 3], vec![100; small_calls]].concat());
            let steps = Arc::new(AtomicU32::new(0));
            let counted = steps.clone();
            let count = move || {
                counted.fetch_add(1, Ordering::Relaxed);
                false
            };
            connection.progress_handler(1, Some(count)).unwrap();
            beyond(&connection, 400_000, u64::MAX).unwrap();
            steps.load(Ordering::Relaxed)
        };

        assert_eq!(steps_beside(1000), steps_beside(10));
    }
}
