//! Verifies, prunes and amends the audit log's chains.

use jiff::Timestamp;
use reach_core::{Grain, StoreError, Verification};
use serde_json::Value;
use tokio_postgres::Row;

use super::database::{Database, DatabaseError, PooledConnection, with_timeout};
use super::history::{columns, key};
use super::setup::CHAINS;
use crate::chain::{BATCH, Chain, Link, Mark, StoredRecord, Walk};
use crate::cipher::parse;
use crate::keys::Keys;
use crate::records::{self, Amended, Erasure};

/// A batch of the chain `$1` after the place `$2`, with each record's row in the index. It has `$3` records at most, and
/// ends once it has 4 MiB.
const RECORDS: &str = "SELECT place, mac, record, content, amendment,
        (SELECT row_to_json(h)::text FROM history h WHERE (h.chain, h.place) = (a.chain, a.place))
    FROM (SELECT *, sum(octet_length(record) + coalesce(length(content), 0))
            OVER (ORDER BY place ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
        FROM audit WHERE chain = $1 AND place > $2 ORDER BY place LIMIT $3) a
    WHERE coalesce(bytes_before, 0) < 4194304 ORDER BY place";

/// One record, with the MAC before it, or else the start of its chain.
const WITH_LAST: &str = "SELECT place, mac, record, content, amendment,
        (SELECT mac FROM audit WHERE chain = $1 AND place = a.place - 1), (SELECT start FROM chains WHERE chain = $1)
    FROM audit a WHERE chain = $1 AND place = $2";

/// Verifies every chain, and the index too: searches go through it, so a record that it lacks or misnames
/// would be as good as removed.
pub(super) async fn verify(database: &Database, mut walk: Walk<'_>) -> Result<Verification, StoreError> {
    let connection = database.acquire_for_search().await?;
    // Everything is read from one snapshot, or commits and pruning would look like tampering.
    let begin =
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = '60s'";
    connection.batch_execute(begin).await.map_err(DatabaseError::from)?;
    let chains = connection
        .rows("SELECT chain, start, finish, places[chain + 1], length FROM chains, indexing ORDER BY chain", &[])
        .await?;
    if !chains.iter().map(|chain| chain.get::<_, i32>(0)).eq(0..CHAINS) {
        walk.fail(format!("the store must have the chains 0 to {}, and has {} chains", CHAINS - 1, chains.len()));
    }
    let in_use = "SELECT DISTINCT number FROM generate_series(0, $1 - 1) AS number WHERE EXISTS (SELECT FROM audit WHERE chain = number)
        UNION SELECT min(chain) FROM audit WHERE chain < 0 UNION SELECT min(chain) FROM audit WHERE chain >= $1";
    let used: Vec<i32> = connection.rows(in_use, &[&CHAINS]).await?.iter().filter_map(|row| row.get(0)).collect();
    if let Some(stray) = used.iter().find(|number| !(0..CHAINS).contains(number)) {
        walk.fail(format!("records were added under a chain {stray}, which there is not"));
    }
    for chain in &chains {
        let number: i32 = chain.get(0);
        let indexed_to: Option<i64> = chain.get(3);
        let length: i64 = chain.get(4);
        let mut after = i64::MIN;
        walk.begin(number, chain.get(1));
        while walk.is_sound() && used.contains(&number) {
            let rows = connection.rows(RECORDS, &[&number, &after, &BATCH]).await?;
            for row in &rows {
                after = row.get(0);
                walk.step(stored(row));
                if walk.is_sound() && indexed_to.is_none_or(|to| after <= to) && !is_indexed(row) {
                    walk.fail(format!("record {after} is hidden: its row in `history` was changed or removed"));
                }
            }
            if rows.is_empty() {
                break;
            }
        }
        if length < walk.place() || indexed_to > Some(length) {
            walk.fail("later records would be hidden: the note of how far it is indexed was changed".to_owned());
        }
        walk.end(Some(chain.get(2)));
    }
    connection.commit().await?;
    Ok(walk.finish())
}

fn is_indexed(row: &Row) -> bool {
    let found: Value = row.get::<_, Option<&str>>(5).and_then(|found| parse(found.as_bytes()).ok()).unwrap_or_default();
    let expected = columns(&parse(record(row)).unwrap_or_default());
    expected.as_object().into_iter().flatten().all(|(column, value)| found[column] == *value)
}

/// Removes the records from before `from`, and what was derived from them.
pub(super) async fn prune(database: &Database, chain: &Chain, from: Timestamp) -> Result<(), StoreError> {
    let oldest = "SELECT chain FROM chains c WHERE length > 0 AND (SELECT at FROM history WHERE chain = c.chain ORDER BY place LIMIT 1) < $1";
    for row in database.query(oldest, &[&from.as_millisecond()]).await? {
        while with_timeout(prune_batch(database.acquire_for_search().await?, chain, row.get(0), from)).await? {}
    }
    for grain in Grain::ALL {
        let sql = "DELETE FROM tallies WHERE grain = $1 AND is_total IN (true, false) AND start < $2";
        database.query(sql, &[&(grain as i64), &grain.floor(from.as_second())]).await?;
    }
    Ok(())
}

/// Prunes a batch of one chain, and says whether anything was removed. Commits go to other chains meanwhile.
async fn prune_batch(
    connection: PooledConnection<'_>,
    chain: &Chain,
    number: i32,
    from: Timestamp,
) -> Result<bool, DatabaseError> {
    connection.batch_execute("BEGIN").await?;
    let sealed = connection.query_one("SELECT start FROM chains WHERE chain = $1 FOR UPDATE", &[&number]).await?;
    let mut start = chain.open(Mark::Start, number, sealed.get(0))?;
    let indexed = connection.query_one("SELECT places[$1::integer + 1] FROM indexing", &[&number]).await?;
    let indexed_to: i64 = indexed.get(0);
    for row in connection.rows(RECORDS, &[&number, &i64::MIN, &BATCH]).await? {
        let record = stored(&row);
        if record.link.seq > indexed_to || !chain.may_prune(&start, &record, from) {
            break;
        }
        start = record.link;
    }
    let remove = "WITH gone AS (DELETE FROM history WHERE chain = $1 AND place <= $2), moved AS (UPDATE chains SET start = $3 WHERE chain = $1)
        DELETE FROM audit WHERE chain = $1 AND place <= $2";
    let removed = connection.execute(remove, &[&number, &start.seq, &chain.seal(Mark::Start, number, &start)?]).await?;
    connection.commit().await?;
    Ok(removed > 0)
}

/// Erases the records that `erasure` is meant for. The index must have caught up with them.
pub(super) async fn erase(
    database: &Database,
    chain: &Chain,
    erasure: &mut Erasure,
    progress: fn(u64),
) -> Result<(), StoreError> {
    let next = "SELECT seq, chain, place FROM history WHERE for_user = $1 AND seq > $2 ORDER BY seq LIMIT 100";
    let user = key(&erasure.user);
    let mut after = 0_i64;
    loop {
        let found = database.query(next, &[&user, &after]).await?;
        let Some(last) = found.last() else { return Ok(()) };
        after = last.get(0);
        for row in &found {
            amend(database, chain, row.get(1), row.get(2), |last, stored| erasure.remains(chain, last, stored)).await?;
        }
        progress(erasure.done.records);
    }
}

/// Encrypts the content of the indexed records that have it in the clear.
pub(super) async fn encrypt_released(database: &Database, keys: &Keys) -> Result<(), StoreError> {
    const AT_ONCE: usize = 2000;
    let next = format!(
        "SELECT seq, chain, place, content IS NULL AND amendment IS NULL AND call_id IS NOT NULL
         FROM (SELECT * FROM history WHERE seq > (SELECT encrypted_to FROM indexing) ORDER BY seq LIMIT {AT_ONCE}) h
         JOIN audit USING (chain, place) ORDER BY seq"
    );
    loop {
        let found = database.query(&next, &[]).await?;
        for row in found.iter().filter(|row| row.get(3)) {
            amend(database, &keys.chain, row.get(1), row.get(2), |last, stored| records::encrypted(keys, last, stored))
                .await?;
        }
        // The note of how far it has come is a commit, which a few new records are not worth.
        let Some(last) = found.get(AT_ONCE - 1) else { return Ok(()) };
        database
            .query("UPDATE indexing SET encrypted_to = greatest(encrypted_to, $1)", &[&last.get::<_, i64>(0)])
            .await?;
    }
}

/// Stores what `change` makes of one record and the link before it. If another process amends it first, it looks again.
async fn amend(
    database: &Database,
    chain: &Chain,
    number: i32,
    place: i64,
    mut change: impl FnMut(&Link, &StoredRecord<'_>) -> Result<Option<Amended>, StoreError>,
) -> Result<(), StoreError> {
    let update = "UPDATE audit SET (record, content, amendment) = ($3, $4, $5)
        WHERE chain = $1 AND place = $2 AND amendment IS NOT DISTINCT FROM $6 RETURNING 1";
    while let Some(row) = database.query(WITH_LAST, &[&number, &place]).await?.pop() {
        let last = match row.get(5) {
            Some(mac) => Link { seq: place - 1, mac },
            None => chain.open(Mark::Start, number, row.get(6))?,
        };
        let stored = stored(&row);
        let Some(Amended { facts, content, amendment }) = change(&last, &stored)? else { break };
        if !database
            .query(update, &[&number, &place, &facts, &content, &amendment, &stored.amendment])
            .await?
            .is_empty()
        {
            break;
        }
    }
    Ok(())
}

fn stored(row: &Row) -> StoredRecord<'_> {
    let link = Link { seq: row.get(0), mac: row.get(1) };
    StoredRecord { link, facts: record(row), content: row.get(3), amendment: row.get(4) }
}

fn record(row: &Row) -> &[u8] {
    row.get::<_, &str>(2).as_bytes()
}
