//! The audit log as a keyed hash chain: without the key, no record can be changed, removed, moved or added unseen.

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use reach_core::{AuditQuery, AuditRecord, Checkpoint, Status, Verification, json};
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::cipher::{Cipher, parse};

const ANCHOR: &str = "start of the audit log";

const PROGRESS_EVERY: u64 = 500_000;

/// How many records are pruned in one commit.
const PORTION: i64 = 1000;

pub(crate) struct Chain {
    key: Hmac<Sha256>,
    cipher: Cipher,
}

/// A place in the chain.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Link {
    seq: i64,
    mac: Vec<u8>,
}

impl Link {
    fn checkpoint(&self) -> Checkpoint {
        Checkpoint { seq: self.seq, mac: hex::encode(&self.mac) }
    }
}

impl Chain {
    pub(crate) fn new(key: [u8; 32], cipher: Cipher) -> Self {
        let mut block = [0; 64];
        block[..key.len()].copy_from_slice(&key);
        Self { key: Hmac::new(&block.into()), cipher }
    }

    pub(crate) fn append<'a>(
        &self,
        connection: &Connection,
        records: impl IntoIterator<Item = &'a str>,
    ) -> rusqlite::Result<()> {
        let last = connection
            .prepare_cached("SELECT seq, mac FROM audit ORDER BY seq DESC LIMIT 1")?
            .query_row([], link)
            .optional()?;
        let mut last = last.map_or_else(|| self.anchor(connection), Ok)?;
        let mut insert = connection.prepare_cached("INSERT INTO audit (seq, record, mac) VALUES (?1, ?2, ?3)")?;
        for record in records {
            last = self.next(&last, record.as_bytes());
            insert.execute(params![last.seq, record, last.mac])?;
        }
        Ok(())
    }

    pub(crate) fn verify(
        &self,
        connection: &Connection,
        checkpoint: Option<Checkpoint>,
        progress: fn(u64),
    ) -> rusqlite::Result<Verification> {
        // One snapshot, or another process's pruning would look like a removal.
        let _snapshot = connection.unchecked_transaction()?;
        let anchor = self.anchor(connection);
        let mut fault = anchor.as_ref().err().map(ToString::to_string);
        let (mut last, mut records) = (anchor.unwrap_or_default(), 0);
        let pruned_to = last.seq;
        let strays = |link: &Link| {
            let differs = checkpoint
                .as_ref()
                .is_some_and(|checkpoint| checkpoint.seq == link.seq && *checkpoint != link.checkpoint());
            differs.then(|| format!("record {} is not the checkpoint's: the log was cut or replaced", link.seq))
        };
        fault = fault.or_else(|| strays(&last));
        let mut statement = connection.prepare("SELECT seq, mac, record FROM audit ORDER BY seq")?;
        let mut rows = statement.query([])?;
        while fault.is_none()
            && let Some(row) = rows.next()?
        {
            let (found, expected) = (link(row)?, self.next(&last, row.get_ref(2)?.as_bytes()?));
            if found.seq != expected.seq {
                fault = Some(format!("record {} is missing: the next one is {}", expected.seq, found.seq));
            } else if found.mac != expected.mac {
                fault = Some(format!("record {} was changed or moved", found.seq));
            } else {
                (fault, last, records) = (strays(&found), found, records + 1);
                if records % PROGRESS_EVERY == 0 {
                    progress(records);
                }
            }
        }
        let cut = checkpoint.as_ref().filter(|checkpoint| checkpoint.seq > last.seq);
        let fault = fault.or(cut.map(|checkpoint| {
            format!("the log ends at record {}, but reached {}: its tail was cut", last.seq, checkpoint.seq)
        }));
        Ok(Verification { records, pruned_to, checkpoint: last.checkpoint(), fault })
    }

    /// Removes a portion of the oldest records from before `from`, and says how many. It stops at
    /// a break in the chain, so that a backdated record cannot have the evidence removed.
    pub(crate) fn prune(&self, connection: &Connection, from: Timestamp) -> rusqlite::Result<usize> {
        let mut anchor = self.anchor(connection)?;
        let mut statement = connection.prepare_cached("SELECT seq, mac, record FROM audit ORDER BY seq LIMIT ?1")?;
        let mut rows = statement.query([PORTION])?;
        while let Some(row) = rows.next()? {
            let (found, record) = (link(row)?, row.get_ref(2)?.as_bytes()?);
            let expected = self.next(&anchor, record);
            if (found.seq, &found.mac) != (expected.seq, &expected.mac) || parse::<AuditRecord>(record)?.at >= from {
                break;
            }
            anchor = found;
        }
        drop(rows);
        let removed = connection.execute("DELETE FROM audit WHERE seq <= ?1", [anchor.seq])?;
        if removed > 0 {
            connection.execute("UPDATE store SET anchor = ?1", [self.seal_anchor(&anchor)?])?;
        }
        Ok(removed)
    }

    pub(crate) fn seal_anchor(&self, anchor: &Link) -> rusqlite::Result<Vec<u8>> {
        self.cipher.seal(ANCHOR, json::compact(anchor).as_bytes())
    }

    fn anchor(&self, connection: &Connection) -> rusqlite::Result<Link> {
        connection
            .query_row("SELECT anchor FROM store", [], |row| self.cipher.open_json(ANCHOR, row.get_ref(0)?.as_blob()?))
    }

    fn next(&self, last: &Link, record: &[u8]) -> Link {
        let seq = last.seq.saturating_add(1);
        let mac = self.key.clone().chain_update(seq.to_be_bytes()).chain_update(&last.mac).chain_update(record);
        Link { seq, mac: mac.finalize().into_bytes().to_vec() }
    }
}

/// Filters read the records themselves, which the chain covers, and no copy in a column.
pub(crate) fn search(connection: &Connection, query: &AuditQuery) -> rusqlite::Result<Vec<AuditRecord>> {
    let field = |name: &str, value: Option<String>| value.map(|value| (format!("record ->> '{name}' = ?"), value));
    let moment = |relation: &str, moment: Option<Timestamp>| {
        moment.map(|moment| {
            (format!("unixepoch(record ->> 'at', 'subsec') {relation} unixepoch(?, 'subsec')"), moment.to_string())
        })
    };
    let filters = [
        field("call_id", query.call_id.clone()),
        field("trace_id", query.trace_id.clone()),
        field("session", query.session.clone()),
        field("caller", query.caller.clone()),
        field("user", query.user.clone()),
        field("tool", query.tool.clone()),
        field("status", query.status.map(Status::as_str).map(str::to_owned)),
        field("event", query.event.map(|event| event.to_string())),
        moment(">=", query.since),
        moment("<", query.until),
    ];
    let (conditions, values): (String, Vec<String>) =
        filters.into_iter().flatten().map(|(condition, value)| (format!(" AND {condition}"), value)).unzip();
    let (after, limit, order) = (query.after, query.limit, if query.newest_first { "DESC" } else { "ASC" });
    let sql =
        format!("SELECT seq, record FROM audit WHERE seq > {after}{conditions} ORDER BY seq {order} LIMIT {limit}");
    connection.prepare(&sql)?.query_map(rusqlite::params_from_iter(values), numbered)?.collect()
}

pub(crate) fn numbered(row: &Row<'_>) -> rusqlite::Result<AuditRecord> {
    Ok(AuditRecord { seq: row.get(0)?, ..parse(row.get_ref(1)?.as_bytes()?)? })
}

fn link(row: &Row<'_>) -> rusqlite::Result<Link> {
    Ok(Link { seq: row.get(0)?, mac: row.get(1)? })
}
