//! Makes or upgrades the tables, and unlocks the keys. Nodes that start together take turns.

use std::path::Path;

use reach_core::StoreError;

use super::database::{Database, DatabaseError, PooledConnection};
use crate::chain::{Link, Mark};
use crate::failed;
use crate::keys::{Keys, master_at_hand};

/// Migration `n` makes format `n`. A released one is never edited: add another.
const MIGRATIONS: [&str; 4] = [
    include_str!("../../migrations/postgres/0001_everything.sql"),
    include_str!("../../migrations/postgres/0002_content_and_heads.sql"),
    include_str!("../../migrations/postgres/0003_notes.sql"),
    include_str!("../../migrations/postgres/0004_tenants.sql"),
];

/// This many commits can append to the audit log at once.
pub(super) const CHAINS: i32 = 256;

/// Begins a transaction under the setup lock. The wait has no limit, since the holder may be migrating a large store.
pub(super) const TAKE_TURN: &str =
    "BEGIN; SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '60s';
    SELECT pg_advisory_xact_lock(hashtext('agent-reach'), 0)";

const NO_MASTER: &str = "a new store needs a master key; set REACH_MASTER_KEY to the same 32 or more random characters \
    on every node, such as what `openssl rand -hex 24` prints, and keep a copy of it";

/// The keys, and whether their master key is in the database, as format 1 allowed.
pub(super) async fn open(
    database: &Database,
    folder: &Path,
    master_key: Option<&str>,
) -> Result<(Keys, bool), DatabaseError> {
    let connection = database.acquire().await?;
    connection.batch_execute(TAKE_TURN).await?;
    migrate(&connection).await?;
    let (keys, open_master) = match connection.query_opt("SELECT keys, open_master FROM store", &[]).await? {
        Some(row) => {
            let mut open_master: Option<String> = row.get(1);
            let keys = Keys::unlock(row.get(0), folder, open_master.as_deref().or(master_key))?;
            // A master key that is given replaces the one in the database.
            if open_master.is_some()
                && let Some(master) = master_key
            {
                connection.execute("UPDATE store SET keys = $1, open_master = NULL", &[&keys.sealed(master)?]).await?;
                open_master = None;
            }
            (keys, open_master)
        }
        None => {
            // A key that was made here would be on one node only, and in a container it would be gone with that.
            let master =
                master_at_hand(folder, master_key).ok_or_else(|| StoreError::Incompatible(NO_MASTER.to_owned()))?;
            let keys = Keys::generate()?;
            fill(&connection, &keys, &keys.sealed(&master)?).await?;
            (keys, None)
        }
    };
    connection.commit().await?;
    Ok((keys, open_master.is_some()))
}

pub(super) async fn migrate(connection: &PooledConnection<'_>) -> Result<(), DatabaseError> {
    let found = connection
        .query_one("SELECT to_regnamespace('reach') IS NOT NULL, to_regclass('reach.format') IS NOT NULL, current_setting('server_encoding')", &[])
        .await?;
    let encoding: &str = found.get(2);
    if !["UTF8", "SQL_ASCII"].contains(&encoding) {
        return Err(failed(format!("the database must have the encoding UTF8, but has {encoding}")).into());
    }
    // `IF NOT EXISTS` would need the right to create a schema even where there is one.
    if !found.get::<_, bool>(0) {
        connection.batch_execute("CREATE SCHEMA reach").await?;
    }
    if !found.get::<_, bool>(1) {
        connection.batch_execute("CREATE TABLE format AS SELECT 0 AS number").await?;
    }
    let format: i32 = connection.query_one("SELECT number FROM format", &[]).await?.get(0);
    let missing = MIGRATIONS.get(format as usize..).ok_or_else(|| {
        StoreError::Incompatible(format!(
            "it has format {format}, and this reach knows formats up to {}; upgrade reach",
            MIGRATIONS.len()
        ))
    })?;
    for migration in missing {
        connection.batch_execute(&format!("{migration}; UPDATE format SET number = number + 1")).await?;
    }
    Ok(())
}

/// Inserts the rows that a store has from its start.
pub(super) async fn fill(connection: &PooledConnection<'_>, keys: &Keys, sealed: &[u8]) -> Result<(), DatabaseError> {
    let seals = |mark| {
        (0..CHAINS)
            .map(|number| keys.chain.seal(mark, number, &Link::before_first(number)))
            .collect::<Result<Vec<_>, _>>()
    };
    let chains = "INSERT INTO chains SELECT number - 1, 0, start, finish FROM unnest($1::bytea[], $2::bytea[]) WITH ORDINALITY AS c(start, finish, number)";
    connection.execute(chains, &[&seals(Mark::Start)?, &seals(Mark::End)?]).await?;
    connection
        .execute("INSERT INTO indexing (places, last_seq) VALUES ($1, 0)", &[&vec![0_i64; CHAINS as usize]])
        .await?;
    connection.execute("INSERT INTO store (keys) VALUES ($1)", &[&sealed]).await?;
    Ok(())
}
