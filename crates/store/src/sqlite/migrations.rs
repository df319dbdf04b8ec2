//! Brings a store up to the newest format. The format's number is SQLite's `user_version`.

use reach_core::StoreError;
use rusqlite::{Connection, TransactionBehavior};

use crate::failed;

/// Migration `n` makes format `n`. A released one is never edited: add another.
const MIGRATIONS: [&str; 5] = [
    include_str!("../../migrations/sqlite/0001_calls_and_audit.sql"),
    include_str!("../../migrations/sqlite/0002_history.sql"),
    include_str!("../../migrations/sqlite/0003_content_and_heads.sql"),
    include_str!("../../migrations/sqlite/0004_notes.sql"),
    include_str!("../../migrations/sqlite/0005_tenants.sql"),
];

pub(crate) fn apply(connection: &mut Connection) -> Result<(), StoreError> {
    // A store that is up to date is opened without its write lock, which another process may hold.
    if missing(connection)?.is_empty() {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(failed)?;
    // Another process may have migrated while this one waited for the lock.
    for migration in missing(&transaction)? {
        transaction.execute_batch(migration).map_err(failed)?;
    }
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32).map_err(failed)?;
    transaction.commit().map_err(failed)
}

fn missing(connection: &Connection) -> Result<&'static [&'static str], StoreError> {
    let format: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(failed)?;
    MIGRATIONS.get(format as usize..).ok_or_else(|| {
        StoreError::Incompatible(format!(
            "it has format {format}, and this reach knows formats up to {}; upgrade reach",
            MIGRATIONS.len()
        ))
    })
}
