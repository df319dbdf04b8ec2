//! Makes or upgrades the tables, and unlocks the keys. Nodes that start together take turns.

use std::path::Path;

use reach_core::StoreError;
use reach_core::text::unguessable;

use super::database::{Database, Fault, Lent};
use crate::chain::{Link, Mark};
use crate::failed;
use crate::keys::Keys;

/// Migration `n` makes format `n`. A released one is never edited: add another.
const MIGRATIONS: [&str; 1] = [include_str!("../../migrations/postgres/0001_everything.sql")];

/// This many commits can append to the audit log at once.
pub(super) const CHAINS: i32 = 256;

/// The node whose turn it is may be migrating a large store.
pub(super) const TAKE_TURN: &str =
    "BEGIN; SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '60s';
    SELECT pg_advisory_xact_lock(hashtext('agent-reach'), 0)";

/// The keys, and whether their master key is in the database.
pub(super) async fn open(database: &Database, folder: &Path, master_key: Option<&str>) -> Result<(Keys, bool), Fault> {
    let connection = database.lend().await?;
    connection.batch_execute(TAKE_TURN).await?;
    migrate(&connection).await?;
    let (keys, open_master) = match connection.query_opt("SELECT keys, open_master FROM store", &[]).await? {
        Some(row) => {
            let open_master: Option<String> = row.get(1);
            let keys = Keys::unlock(row.get(0), folder, open_master.as_deref().or(master_key))?;
            if let Some(master) = master_key.filter(|_| open_master.is_some()) {
                connection.execute("UPDATE store SET keys = $1, open_master = NULL", &[&keys.sealed(master)?]).await?;
            }
            (keys, open_master.filter(|_| master_key.is_none()))
        }
        None => {
            let (keys, master) = (Keys::generate()?, master_key.map_or_else(unguessable, str::to_owned));
            let (sealed, open_master) = (keys.sealed(&master)?, master_key.is_none().then_some(master));
            fill(&connection, &keys, &sealed, open_master.as_deref()).await?;
            (keys, open_master)
        }
    };
    connection.commit().await?;
    Ok((keys, open_master.is_some()))
}

pub(super) async fn migrate(connection: &Lent<'_>) -> Result<(), Fault> {
    let found = connection
        .query_one("SELECT to_regnamespace('reach') IS NOT NULL, to_regclass('reach.format') IS NOT NULL, current_setting('server_encoding')", &[])
        .await?;
    if !["UTF8", "SQL_ASCII"].contains(&found.get(2)) {
        return Err(
            failed(format!("the database must have the encoding UTF8, but has {}", found.get::<_, &str>(2))).into()
        );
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

/// The rows that a store has from its start.
pub(super) async fn fill(
    connection: &Lent<'_>,
    keys: &Keys,
    sealed: &[u8],
    open_master: Option<&str>,
) -> Result<(), Fault> {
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
    connection.execute("INSERT INTO store (keys, open_master) VALUES ($1, $2)", &[&sealed, &open_master]).await?;
    Ok(())
}
