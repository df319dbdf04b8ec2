//! The [`Store`] trait in SQL.

use std::fs::{self, DirBuilder, File};
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use reach_core::{AuditQuery, AuditRecord, Call, CallQuery, Entry, Opened, State, Status, Store, StoreError, json};
use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::de::DeserializeOwned;

use crate::migrations;
use crate::worker::{Worker, failed};

/// How long to wait for another process's commit before the store counts as stuck.
const LOCK_WAIT: Duration = Duration::from_secs(5);

/// The store of one project folder.
pub struct Sqlite {
    writer: Worker,
    /// A connection of its own, so that reads go on while a commit waits.
    reader: Worker,
}

impl Sqlite {
    /// Opens the store in `folder`, which is made, private to its owner, if it is not there.
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        let path = folder.join("reach.db");
        let open = || {
            make_private_folder(folder).map_err(failed)?;
            // SQLite does not wait for a lock while it switches a new file to WAL, so processes take turns.
            let turn = File::create(folder.join("open.lock")).map_err(failed)?;
            turn.lock().map_err(failed)?;
            let mut writer = connect(&path).map_err(failed)?;
            migrations::apply(&mut writer)?;
            Ok(Self { writer: Worker::writer(writer)?, reader: Worker::reader(connect(&path).map_err(failed)?)? })
        };
        open().map_err(|error: StoreError| StoreError(format!("cannot open the store {}: {error}", path.display())))
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn open(&self, entry: Entry) -> Result<Opened, StoreError> {
        let work = move |connection: &Connection| {
            let mut by_key = connection.prepare_cached("SELECT call FROM calls WHERE key = ?1")?;
            match by_key.query_row([&entry.key], parsed).optional()? {
                Some(first) => Ok(Opened::Taken(Box::new(first))),
                None => insert(connection, &entry).map(|()| Opened::New),
            }
        };
        self.writer.run(work).await
    }

    async fn advance(&self, from: &'static [State], entry: Entry) -> Result<bool, StoreError> {
        let work = move |connection: &Connection| {
            let mut update = connection.prepare_cached(
                "UPDATE calls SET state = ?2, status = ?3, key = ?4, due_at = ?5, call = ?6 WHERE id = ?1 AND state = ?7",
            )?;
            let Entry { call_id, state, status, key, due_at, call, record } = &entry;
            for from in from {
                let due_at = due_at.as_millisecond();
                if update.execute(params![call_id, name(*state), status.as_str(), key, due_at, call, name(*from)])? > 0
                {
                    return log(connection, Some(call_id), record).map(|()| true);
                }
            }
            Ok(false)
        };
        self.writer.run(work).await
    }

    async fn append(&self, entries: Vec<Entry>, records: Vec<AuditRecord>) -> Result<(), StoreError> {
        let work = move |connection: &Connection| {
            entries.iter().try_for_each(|entry| insert(connection, entry))?;
            records.iter().try_for_each(|record| log(connection, record.call_id.as_ref(), &json::compact(record)))
        };
        self.writer.run(work).await
    }

    async fn renew(&self, call_ids: Vec<String>, until: Timestamp) -> Result<(), StoreError> {
        let work = move |connection: &Connection| {
            let mut renew =
                connection.prepare_cached("UPDATE calls SET due_at = ?2 WHERE id = ?1 AND state = 'running'")?;
            call_ids.iter().try_for_each(|id| renew.execute(params![id, until.as_millisecond()]).map(drop))
        };
        self.writer.run(work).await
    }

    async fn overdue(&self, now: Timestamp) -> Result<Vec<Call>, StoreError> {
        let sql = "SELECT call FROM calls WHERE state IN ('held', 'running') AND due_at <= ?1";
        self.reader.run(move |connection| all(connection, sql, [now.as_millisecond()], parsed)).await
    }

    async fn prune(&self, now: Timestamp) -> Result<(), StoreError> {
        // In portions, so that a long backlog never keeps the write lock from a call.
        let sql =
            "DELETE FROM calls WHERE id IN (SELECT id FROM calls WHERE state = 'ended' AND due_at <= ?1 LIMIT 1000)";
        while self.writer.run(move |connection| connection.execute(sql, [now.as_millisecond()])).await? > 0 {}
        Ok(())
    }

    async fn call(&self, id: &str) -> Result<Option<Call>, StoreError> {
        let (sql, id) = ("SELECT call FROM calls WHERE id = ?1", id.to_owned());
        self.reader.run(move |connection| Ok(all(connection, sql, [id], parsed)?.pop())).await
    }

    async fn calls(&self, query: CallQuery) -> Result<Vec<Call>, StoreError> {
        let of_status = if query.status.is_some() { "status = ?1" } else { "?1 IS NULL" };
        let sql = format!("SELECT call FROM calls WHERE {of_status} AND id > ?2 ORDER BY id LIMIT ?3");
        let CallQuery { status, after, limit } = query;
        self.reader
            .run(move |connection| all(connection, &sql, params![status.map(Status::as_str), after, limit], parsed))
            .await
    }

    async fn audit(&self, query: AuditQuery) -> Result<Vec<AuditRecord>, StoreError> {
        let of_call = if query.call_id.is_some() { "call_id = ?1" } else { "?1 IS NULL" };
        let order = if query.newest_first { "DESC" } else { "ASC" };
        let sql = format!("SELECT record, seq FROM audit WHERE {of_call} AND seq > ?2 ORDER BY seq {order} LIMIT ?3");
        let numbered = |row: &Row<'_>| Ok(AuditRecord { seq: row.get(1)?, ..parsed(row)? });
        let AuditQuery { call_id, after, limit, .. } = query;
        self.reader.run(move |connection| all(connection, &sql, params![call_id, after, limit], numbered)).await
    }
}

fn make_private_folder(folder: &Path) -> std::io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    let ignore = folder.join(".gitignore");
    if ignore.exists() { Ok(()) } else { fs::write(ignore, "*\n") }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(LOCK_WAIT)?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    // An intent must outlive a power cut, not only a crash. On macOS that takes `fullfsync` too.
    connection.pragma_update(None, "synchronous", "FULL")?;
    connection.pragma_update(None, "fullfsync", true)?;
    Ok(connection)
}

fn insert(connection: &Connection, entry: &Entry) -> rusqlite::Result<()> {
    let Entry { call_id, state, status, key, due_at, call, record } = entry;
    connection
        .prepare_cached("INSERT INTO calls (id, state, status, key, due_at, call) VALUES (?1, ?2, ?3, ?4, ?5, ?6)")?
        .execute(params![call_id, name(*state), status.as_str(), key, due_at.as_millisecond(), call])?;
    log(connection, Some(call_id), record)
}

fn log(connection: &Connection, call_id: Option<&String>, record: &str) -> rusqlite::Result<()> {
    let mut insert = connection.prepare_cached("INSERT INTO audit (call_id, record) VALUES (?1, ?2)")?;
    insert.execute(params![call_id, record]).map(drop)
}

fn all<T>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
    read: impl Fn(&Row<'_>) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    connection.prepare_cached(sql)?.query_map(params, read)?.collect()
}

/// The JSON in a row's first column.
fn parsed<T: DeserializeOwned>(row: &Row<'_>) -> rusqlite::Result<T> {
    let mut json = serde_json::Deserializer::from_str(row.get_ref(0)?.as_str()?);
    // What was stored passed a depth limit on its way in, and lies a few levels deeper here.
    json.disable_recursion_limit();
    T::deserialize(&mut json).map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))
}

fn name(state: State) -> &'static str {
    match state {
        State::Held => "held",
        State::Running => "running",
        State::InDoubt => "in_doubt",
        State::Ended => "ended",
    }
}
