//! The table of calls. A call is stored encrypted, since it holds arguments and results unmasked.

use reach_core::{Call, Entry, Opened, State};
use rusqlite::{Connection, Params, Row, params};

use crate::keys::Keys;

pub(crate) fn open(connection: &Connection, keys: &Keys, entry: &Entry) -> rusqlite::Result<Opened> {
    match select(connection, keys, "key = ?1", [&entry.key])?.pop() {
        Some(first) => Ok(Opened::Taken(Box::new(first))),
        None => insert(connection, keys, std::slice::from_ref(entry)).map(|()| Opened::New),
    }
}

pub(crate) fn insert(connection: &Connection, keys: &Keys, entries: &[Entry]) -> rusqlite::Result<()> {
    let mut insert = connection.prepare_cached(
        "INSERT INTO calls (id, state, revision, status, key, due_at, sealed) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
    )?;
    for entry @ Entry { call_id, state, revision, status, key, due_at, .. } in entries {
        insert.execute(params![
            call_id,
            name(*state),
            revision,
            status.as_str(),
            key,
            due_at.as_millisecond(),
            seal(keys, entry)?
        ])?;
    }
    keys.chain.append(connection, entries.iter().map(|entry| entry.record.as_str()))
}

pub(crate) fn advance(connection: &Connection, keys: &Keys, from: &[State], entry: &Entry) -> rusqlite::Result<bool> {
    let mut update = connection.prepare_cached(
        "UPDATE calls SET state = ?2, revision = ?3, status = ?4, key = ?5, due_at = ?6, sealed = ?7
         WHERE id = ?1 AND state = ?8 AND (state != 'held' OR revision = ?3 - 1)",
    )?;
    let (Entry { call_id, state, revision, status, key, due_at, record, .. }, sealed) = (entry, seal(keys, entry)?);
    for from in from {
        if update.execute(params![
            call_id,
            name(*state),
            revision,
            status.as_str(),
            key,
            due_at.as_millisecond(),
            sealed,
            name(*from)
        ])? > 0
        {
            return keys.chain.append(connection, [record.as_str()]).map(|()| true);
        }
    }
    Ok(false)
}

pub(crate) fn select(
    connection: &Connection,
    keys: &Keys,
    condition: &str,
    params: impl Params,
) -> rusqlite::Result<Vec<Call>> {
    let opened = |row: &Row<'_>| keys.cipher.open_json(&label(row.get_ref(0)?.as_str()?), row.get_ref(1)?.as_blob()?);
    connection
        .prepare_cached(&format!("SELECT id, sealed FROM calls WHERE {condition}"))?
        .query_map(params, opened)?
        .collect()
}

fn seal(keys: &Keys, entry: &Entry) -> rusqlite::Result<Vec<u8>> {
    keys.cipher.seal(&label(&entry.call_id), entry.call.as_bytes())
}

fn label(call_id: &str) -> String {
    format!("call {call_id}")
}

fn name(state: State) -> &'static str {
    match state {
        State::Held => "held",
        State::Running => "running",
        State::InDoubt => "in_doubt",
        State::Ended => "ended",
    }
}
