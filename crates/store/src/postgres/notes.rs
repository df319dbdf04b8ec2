//! The table of notes.

use std::collections::HashMap;

use jiff::Timestamp;
use reach_core::{Extent, NOTES_IN_ALL, NOTES_PER_SHELF, Shelf, StoreError};
use tokio_postgres::Row;

use super::database::{Database, DatabaseError, PooledConnection, Values};
use crate::keys::Keys;
use crate::notes::{CROWDED, NoteRow, blind_key, open};

const UPSERT: &str = "INSERT INTO notes AS n
    SELECT * FROM unnest($1::bytea[], $2::bytea[], $3::bytea[], $4::bigint[], $5::bigint[], $6::boolean[], $7::bytea[])
    ON CONFLICT (shelf, key) DO UPDATE SET sealed = CASE WHEN excluded.revision > n.revision THEN excluded.sealed ELSE n.sealed END,
        revision = greatest(n.revision, excluded.revision), until = greatest(n.until, excluded.until)";

/// The latest `$3` notes of a shelf. Those that follow the first `$4` bytes of text come without theirs.
/// Sealing adds 40 bytes.
const LATEST: &str = "SELECT key, CASE WHEN sum(length(sealed) - 40) OVER earlier >= $4::bigint THEN ''::bytea ELSE sealed END
    FROM (SELECT key, sealed, until FROM notes WHERE shelf = $1 AND until > $2 ORDER BY until DESC LIMIT $3) latest
    WINDOW earlier AS (ORDER BY until DESC, key ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) ORDER BY until DESC, key";

/// Stores `rows` in the transaction of `connection`.
pub(super) async fn insert(connection: &PooledConnection<'_>, rows: &[NoteRow]) -> Result<(), DatabaseError> {
    if rows.is_empty() {
        return Ok(());
    }
    let bytes = |of: fn(&NoteRow) -> &[u8]| rows.iter().map(of).collect::<Vec<_>>();
    let numbers = |of: fn(&NoteRow) -> i64| rows.iter().map(of).collect::<Vec<_>>();
    let columns: Values<'_> = &[
        &bytes(|row| &row.shelf),
        &bytes(|row| &row.key),
        &bytes(|row| &row.owner),
        &numbers(|row| row.revision),
        &numbers(|row| row.until),
        &rows.iter().map(|row| row.is_binding).collect::<Vec<_>>(),
        &bytes(|row| &row.sealed),
    ];
    connection.rows(UPSERT, columns).await.map(drop)
}

pub(super) async fn find(
    database: &Database,
    keys: &Keys,
    shelf: &str,
    sought: &[String],
    now: Timestamp,
) -> Result<Vec<Option<String>>, StoreError> {
    let sought: Vec<Vec<u8>> = sought.iter().map(|key| blind_key(keys, shelf, key)).collect();
    // The time is compared here, so that the planner cannot choose to go through the whole shelf by it.
    let sql = "SELECT key, sealed, until FROM notes WHERE shelf = $1 AND key = ANY($2)";
    let rows = database.query(sql, &[&keys.chain.blind(shelf), &sought]).await?;
    let is_current = |row: &&Row| row.get::<_, i64>(2) > now.as_millisecond();
    let by_key: HashMap<&[u8], &Row> = rows.iter().filter(is_current).map(|row| (row.get(0), row)).collect();
    sought.iter().map(|key| by_key.get(key.as_slice()).map(|row| text(keys, row)).transpose()).collect()
}

pub(super) async fn latest(
    database: &Database,
    keys: &Keys,
    shelf: &str,
    extent: Extent,
    now: Timestamp,
) -> Result<Shelf, StoreError> {
    let one_more = i64::from(extent.notes) + 1;
    let values: Values<'_> = &[&keys.chain.blind(shelf), &now.as_millisecond(), &one_more, &(extent.bytes as i64)];
    Shelf::of(database.query(LATEST, values).await?.iter().map(|row| text(keys, row)), extent)
}

/// Removes the oldest notes of each crowded shelf, and then the oldest of all, should those still be too many.
pub(super) async fn remove_surplus(database: &Database) -> Result<(), StoreError> {
    let most = i64::from(NOTES_PER_SHELF);
    for crowded in database.query(CROWDED, &[&most]).await? {
        let shelf: &[u8] = crowded.get(0);
        remove_oldest(database, "shelf = $2", &[&most, &shelf]).await?;
    }
    remove_oldest(database, "true", &[&i64::from(NOTES_IN_ALL)]).await
}

/// Of the notes that meet `condition` and are not binding, keeps only the latest `$1`.
async fn remove_oldest(database: &Database, condition: &str, values: Values<'_>) -> Result<(), StoreError> {
    let chosen = format!("FROM notes WHERE NOT is_binding AND {condition}");
    let sql = format!(
        "DELETE FROM notes WHERE ctid = ANY(ARRAY(SELECT ctid {chosen}
            AND until <= (SELECT until {chosen} ORDER BY until DESC LIMIT 1 OFFSET $1) LIMIT 5000 FOR UPDATE SKIP LOCKED)) RETURNING 1"
    );
    while !database.query(&sql, values).await?.is_empty() {}
    Ok(())
}

fn text(keys: &Keys, row: &Row) -> Result<String, StoreError> {
    open(keys, row.get(0), row.get(1))
}
