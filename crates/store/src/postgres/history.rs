//! Puts the chains' records into one order, and indexes and counts them. One node at a time does that, after their commits.

use std::collections::{HashMap, VecDeque};

use reach_core::{Counts, Detail, Grain, StoreError, TallyKey, TallyQuery, json};
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};
use tokio_postgres::Row;

use super::database::{Database, DatabaseError, PooledConnection, with_timeout};
use super::without_nul;
use crate::cipher::parse;
use crate::digest::{Changes, Digest, code_named};

/// How many records are indexed in one transaction, about.
const BATCH: i64 = 1000;
const BATCH_BYTES: i64 = 4 << 20;

/// The longest text that is indexed as it is, and not as its hash. An index entry has room for only a few of these.
const LONGEST_KEY: usize = 256;

const BEHIND: &str = "SELECT chain, length FROM chains, indexing WHERE length > places[chain + 1]";
const NEXT: &str = "SELECT c.chain, a.place, a.record FROM unnest($1::integer[], $2::bigint[], $3::bigint[]) AS c(chain, after, upto),
    LATERAL (SELECT place, record, sum(octet_length(record)) OVER (ORDER BY place) - octet_length(record) AS bytes_before
        FROM audit WHERE chain = c.chain AND place > c.after AND place <= c.upto ORDER BY place LIMIT $4) a
    WHERE bytes_before < $5 ORDER BY c.chain, a.place";
const SUPERSEDE: &str = "WITH earlier AS (UPDATE history SET is_latest = false WHERE call_id = ANY($1) AND is_latest RETURNING chain, place, event)
    SELECT record FROM earlier JOIN audit USING (chain, place) WHERE event = 'outcome'";
const COUNTED: &str = "SELECT k.number, t.counts FROM json_populate_recordset(NULL::tallies, $1::text::json)
        WITH ORDINALITY AS k(grain, is_total, start, tool, receptor, version, scene, code, counts, number),
    LATERAL (SELECT counts FROM tallies WHERE (grain, is_total, start, tool, receptor, version, scene, code)
        = (k.grain, k.is_total, k.start, k.tool, k.receptor, k.version, k.scene, k.code) LIMIT 1) t";
const COUNT: &str = "INSERT INTO tallies SELECT * FROM json_populate_recordset(NULL::tallies, $1::text::json)
    ON CONFLICT ON CONSTRAINT tallies_pkey DO UPDATE SET counts = excluded.counts";

/// Indexes all that had been committed when it was called.
pub(super) async fn follow(database: &Database, progress: fn(u64)) -> Result<(), StoreError> {
    let ends: Vec<(i32, i64)> = database.query(BEHIND, &[]).await?.iter().map(|row| (row.get(0), row.get(1))).collect();
    while !ends.is_empty() {
        match with_timeout(index_batch(database.acquire_for_search().await?, &ends)).await? {
            0 => break,
            left => progress(left),
        }
    }
    Ok(())
}

/// Indexes one batch, and says how many records are left before the chains' `ends`.
async fn index_batch(connection: PooledConnection<'_>, ends: &[(i32, i64)]) -> Result<u64, DatabaseError> {
    connection.batch_execute("BEGIN").await?;
    let state = connection.query_one("SELECT places, last_seq FROM indexing FOR UPDATE", &[]).await?;
    let mut places: Vec<i64> = state.get(0);
    let last_seq: i64 = state.get(1);
    let behind: Vec<(i32, i64)> = ends
        .iter()
        .copied()
        .filter(|(chain, end)| places.get(*chain as usize).is_some_and(|place| place < end))
        .collect();
    let (chains, upto): (Vec<i32>, Vec<i64>) = behind.iter().copied().unzip();
    let after: Vec<i64> = chains.iter().map(|chain| places[*chain as usize]).collect();
    let each = BATCH / chains.len().max(1) as i64 + 50;
    let mut queues: HashMap<i32, VecDeque<(i64, Digest)>> =
        chains.iter().map(|chain| (*chain, VecDeque::new())).collect();
    let bytes = BATCH_BYTES / chains.len().max(1) as i64;
    for row in connection.rows(NEXT, &[&chains, &after, &upto, &each, &bytes]).await? {
        // A record that cannot be read is for `verify` to report.
        let digest = parse(row.get::<_, &str>(2).as_bytes()).unwrap_or_default();
        queues.entry(row.get(0)).or_default().push_back((row.get(1), digest));
    }
    let has_more = |(chain, end): &&(i32, i64)| queues[chain].back().is_some_and(|(place, _)| place < end);
    let is_cut: Vec<i32> = behind.iter().filter(has_more).map(|(chain, _)| *chain).collect();
    let mut records = Vec::new();
    // The chains are merged by time. That stops when a chain that has more runs out, since its next record may be the earliest.
    while let Some((chain, queue)) =
        queues.iter_mut().filter(|(_, queue)| !queue.is_empty()).min_by_key(|(chain, queue)| (queue[0].1.at, **chain))
    {
        records.extend(queue.pop_front().map(|(place, digest)| (*chain, place, digest)));
        if queue.is_empty() && is_cut.contains(chain) {
            break;
        }
    }
    for (chain, place, _) in &records {
        places[*chain as usize] = *place;
    }
    for (chain, end) in &behind {
        if !is_cut.contains(chain) && queues[chain].is_empty() {
            places[*chain as usize] = *end;
        }
    }
    store(&connection, &records, last_seq).await?;
    connection
        .rows("UPDATE indexing SET places = $1, last_seq = $2", &[&places, &(last_seq + records.len() as i64)])
        .await?;
    connection.commit().await?;
    Ok(behind.iter().map(|(chain, end)| (end - places[*chain as usize]).unsigned_abs()).sum())
}

async fn store(
    connection: &PooledConnection<'_>,
    records: &[(i32, i64, Digest)],
    last_seq: i64,
) -> Result<(), DatabaseError> {
    let steps = records.iter().enumerate().filter(|(_, (.., record))| record.event.is_step());
    let latest: HashMap<Option<&String>, usize> =
        steps.map(|(index, (.., record))| (record.call_id.as_ref(), index)).collect();
    let mut changes = Changes::default();
    let mut rows = Vec::new();
    // A call in doubt ends a second time when it is settled, and counts once.
    let call_ids: Vec<String> = latest.keys().flatten().map(|id| key(id)).collect();
    for superseded in connection.rows(SUPERSEDE, &[&call_ids]).await? {
        if let Ok(earlier) = parse(superseded.get::<_, &str>(0).as_bytes()) {
            changes.count(&earlier, -1);
        }
    }
    for (index, (chain, place, record)) in records.iter().enumerate() {
        let is_latest = latest.get(&record.call_id.as_ref()) == Some(&index);
        if is_latest || !record.event.is_step() {
            changes.count(record, 1);
        }
        let mut row = columns(record);
        row["seq"] = json!(last_seq + 1 + index as i64);
        row["chain"] = json!(chain);
        row["place"] = json!(place);
        row["is_latest"] = json!(is_latest);
        row["troubled"] = json!(record.is_troubled());
        rows.push(row);
    }
    let insert = "INSERT INTO history SELECT * FROM json_populate_recordset(NULL::history, $1::text::json)";
    connection.rows(insert, &[&json::compact(&rows)]).await?;
    add_to_tallies(connection, &changes).await
}

async fn add_to_tallies(connection: &PooledConnection<'_>, changes: &Changes) -> Result<(), DatabaseError> {
    let tally = |((grain, is_total, of), counts): ((Grain, bool, TallyKey), Counts)| {
        let [tool, receptor, version, scene] = [&of.tool, &of.receptor, &of.version, &of.scene].map(|name| key(name));
        let row = json!({
            "grain": grain as i64, "is_total": is_total, "start": of.start,
            "tool": tool, "receptor": receptor, "version": version, "scene": scene,
            "code": of.code.map(|code| code.to_string()).unwrap_or_default(),
        });
        (row, counts)
    };
    let (mut rows, mut sums): (Vec<Value>, Vec<Counts>) = changes.in_every_grain().into_iter().map(tally).unzip();
    for counted in connection.rows(COUNTED, &[&json::compact(&rows)]).await? {
        let index = counted.get::<_, i64>(0) as usize - 1;
        let stored = parse(counted.get::<_, &str>(1).as_bytes())?;
        sums[index].add(&stored, 1);
    }
    for (row, sum) in rows.iter_mut().zip(&sums) {
        row["counts"] = json::compact(sum).into();
    }
    connection.rows(COUNT, &[&json::compact(&rows)]).await.map(drop)
}

/// The columns by which a record is found.
pub(super) fn columns(record: &Digest) -> Value {
    let text = |text: &Option<String>| text.as_deref().map(key);
    json!({
        "at": record.at.as_millisecond(),
        "event": record.event,
        "status": record.status,
        "code": record.code(),
        "call_id": text(&record.call_id),
        "tool": text(&record.tool),
        "receptor": text(&record.receptor),
        "version": key(record.version.as_deref().unwrap_or(reach_core::names::BASE)),
        "caller": text(&record.caller),
        "tenant": text(&record.tenant).unwrap_or_default(),
        "for_user": text(&record.user),
        "session": text(&record.session),
        "scene": text(&record.scene),
        "trace_id": text(&record.trace_id),
    })
}

/// A caller's text in a form that PostgreSQL can hold and index.
pub(super) fn key(text: &str) -> String {
    if text.len() > LONGEST_KEY || text.contains('\0') { hex::encode(Sha256::digest(text)) } else { text.to_owned() }
}

pub(super) async fn tallies(
    database: &Database,
    TallyQuery { grain, starts, detail }: TallyQuery,
) -> Result<Vec<(TallyKey, Counts)>, StoreError> {
    let sql = "SELECT start, tool, receptor, version, scene, code, counts FROM tallies
               WHERE grain = $1 AND is_total = $2 AND start >= $3 AND start < $4 AND ($5::text IS NULL OR tool = $5)";
    let tool = if let Detail::Tool(tool) = &detail { Some(without_nul(tool)) } else { None };
    let tally = |row: &Row| {
        let key = TallyKey {
            start: row.get(0),
            tool: row.get(1),
            receptor: row.get(2),
            version: row.get(3),
            scene: row.get(4),
            code: code_named(row.get(5)),
        };
        Ok((key, parse(row.get::<_, &str>(6).as_bytes())?))
    };
    let is_total = detail == Detail::Totals;
    let rows = database.query(sql, &[&(grain as i64), &is_total, &starts.start, &starts.end, &tool]).await?;
    rows.iter().map(tally).collect()
}
