//! The table of notes.

use jiff::Timestamp;
use reach_core::{Extent, NOTES_IN_ALL, NOTES_PER_SHELF, Note, Shelf};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::Sql;
use crate::keys::Keys;
use crate::notes::{CROWDED, blind_key, open, rows};

/// How many notes one commit removes.
const BATCH: u32 = 1000;

const UPSERT: &str = "INSERT INTO notes VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE
    SET sealed = iif(?4 > revision, ?7, sealed), revision = max(revision, ?4), until = max(until, ?5)";

/// The notes that are past a bound: those of one shelf, or of all, that last no longer than `until`.
pub(crate) struct Surplus {
    shelf: Option<Vec<u8>>,
    until: i64,
}

pub(crate) fn insert<'a>(
    connection: &Connection,
    keys: &Keys,
    notes: impl IntoIterator<Item = &'a Note>,
) -> rusqlite::Result<()> {
    for row in rows(keys, notes).sql()? {
        let values = params![row.shelf, row.key, row.owner, row.revision, row.until, row.is_binding, row.sealed];
        connection.prepare_cached(UPSERT)?.execute(values)?;
    }
    Ok(())
}

pub(crate) fn find(
    connection: &Connection,
    keys: &Keys,
    shelf: &str,
    sought: &[String],
    now: Timestamp,
) -> rusqlite::Result<Vec<Option<String>>> {
    let sql = "SELECT key, sealed FROM notes WHERE shelf = ?1 AND key = ?2 AND +until > ?3";
    let mut select = connection.prepare_cached(sql)?;
    let blinded = keys.chain.blind(shelf);
    let find_one = |key: &String| {
        let values = params![blinded, blind_key(keys, shelf, key), now.as_millisecond()];
        select.query_row(values, |row| text(keys, row)).optional()
    };
    sought.iter().map(find_one).collect()
}

pub(crate) fn latest(
    connection: &Connection,
    keys: &Keys,
    shelf: &str,
    extent: Extent,
    now: Timestamp,
) -> rusqlite::Result<Shelf> {
    let sql = "SELECT key, sealed FROM notes WHERE shelf = ?1 AND until > ?2 ORDER BY until DESC";
    let mut select = connection.prepare_cached(sql)?;
    let texts = select.query_map(params![keys.chain.blind(shelf), now.as_millisecond()], |row| text(keys, row))?;
    Shelf::of(texts, extent)
}

/// Removes a batch of the notes that have expired, and gives their number.
pub(crate) fn remove_expired(connection: &Connection, now: Timestamp) -> rusqlite::Result<usize> {
    let sql = "DELETE FROM notes WHERE rowid IN
        (SELECT rowid FROM notes WHERE is_binding IN (0, 1) AND until <= ?1 LIMIT ?2)";
    connection.execute(sql, params![now.as_millisecond(), BATCH])
}

/// The oldest notes of each crowded shelf. If there is none, the oldest of all, should those be too many.
pub(crate) fn surpluses(connection: &Connection) -> rusqlite::Result<Vec<Surplus>> {
    let mut crowded = connection.prepare_cached(CROWDED)?;
    let mut found = Vec::new();
    for shelf in crowded.query_map([NOTES_PER_SHELF], |row| row.get::<_, Vec<u8>>(0))? {
        let shelf = shelf?;
        let sql = "SELECT until FROM notes WHERE shelf = ?1 ORDER BY until DESC LIMIT 1 OFFSET ?2";
        let until = connection.query_row(sql, params![shelf, NOTES_PER_SHELF], |row| row.get(0)).optional()?;
        found.extend(until.map(|until| Surplus { shelf: Some(shelf), until }));
    }
    if found.is_empty() {
        let sql = "SELECT until FROM notes WHERE is_binding = 0 ORDER BY until DESC LIMIT 1 OFFSET ?1";
        let until = connection.query_row(sql, [NOTES_IN_ALL], |row| row.get(0)).optional()?;
        found.extend(until.map(|until| Surplus { shelf: None, until }));
    }
    Ok(found)
}

/// Removes a batch of `surplus`, and gives the number of notes in it.
pub(crate) fn remove(connection: &Connection, surplus: &Surplus) -> rusqlite::Result<usize> {
    let of_shelf =
        if surplus.shelf.is_some() { "shelf = ?1 AND +is_binding = 0" } else { "?1 IS NULL AND is_binding = 0" };
    let sql =
        format!("DELETE FROM notes WHERE rowid IN (SELECT rowid FROM notes WHERE {of_shelf} AND until <= ?2 LIMIT ?3)");
    connection.execute(&sql, params![surplus.shelf, surplus.until, BATCH])
}

fn text(keys: &Keys, row: &Row<'_>) -> rusqlite::Result<String> {
    open(keys, row.get_ref(0)?.as_blob()?, row.get_ref(1)?.as_blob()?).sql()
}
