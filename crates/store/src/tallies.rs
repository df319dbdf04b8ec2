//! Counts of ended calls for each minute, hour, day and week, so that a month is scored from a few rows.

use std::collections::BTreeMap;

use jiff::Timestamp;
use reach_core::{AuditEvent, Code, Counts, Detail, Grain, TallyKey, TallyQuery, json};
use rusqlite::{Connection, OptionalExtension, Row, ToSql, params};
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use crate::cipher::parse;
use crate::history::Digest;

/// What some records add to each tally: by its grain, whether it is a total, and its key.
#[derive(Default)]
pub(crate) struct Changes(BTreeMap<(Grain, bool, TallyKey), Counts>);

impl Changes {
    pub(crate) fn count(&mut self, record: &Digest, times: i64) {
        let Some((key, counts)) = tally(record) else { return };
        for grain in Grain::ALL {
            let start = grain.floor(record.at.as_second());
            let total = TallyKey { start, code: key.code, ..TallyKey::default() };
            self.0.entry((grain, true, total)).or_default().add(&counts, times);
            self.0.entry((grain, false, TallyKey { start, ..key.clone() })).or_default().add(&counts, times);
        }
    }

    pub(crate) fn save(self, connection: &Connection) -> rusqlite::Result<()> {
        let mut select = connection.prepare_cached(
            "SELECT counts FROM tallies WHERE (grain, is_total, start, tool, receptor, version, scene, code) = (?, ?, ?, ?, ?, ?, ?, ?)",
        )?;
        let mut replace =
            connection.prepare_cached("INSERT OR REPLACE INTO tallies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        for ((grain, is_total, key), mut counts) in self.0 {
            let (grain, code) = (grain as i64, key.code.map(|code| code.to_string()).unwrap_or_default());
            let key: [&dyn ToSql; 8] =
                [&grain, &is_total, &key.start, &key.tool, &key.receptor, &key.version, &key.scene, &code];
            let earlier = select.query_row(&key[..], |row| parse::<Counts>(row.get_ref(0)?.as_bytes()?)).optional()?;
            earlier.iter().for_each(|earlier| counts.add(earlier, 1));
            replace.execute(&[&key[..], &[&json::compact(&counts)]].concat()[..])?;
        }
        Ok(())
    }
}

/// The reads that the gateway makes for a call are no calls of their own here.
fn tally(record: &Digest) -> Option<(TallyKey, Counts)> {
    let (code, counts) = match record.event {
        AuditEvent::Shadow => {
            (None, Counts { shadows: 1, differing: (!record.differences.is_empty()).into(), ..Counts::default() })
        }
        AuditEvent::Outcome if record.lookup_for.is_none() && record.fallback_for.is_none() => {
            let counts = Counts {
                calls: 1,
                connected: (record.code().is_none() || (record.reached && record.code() != Some(Code::UpstreamAuth)))
                    .into(),
                degraded: record.degraded.into(),
                queued_ms: record.queued_ms,
                latency: record.reached.then(|| (Counts::bucket(record.cost_ms), 1)).into_iter().collect(),
                ..Counts::default()
            };
            (record.code(), counts)
        }
        _ => return None,
    };
    // A scene that does not exist is refused before the tool is looked for.
    let is_scene_known = record.tool_version.is_some() || code != Some(Code::Forbidden);
    let key = TallyKey {
        start: 0,
        tool: record.tool.clone().filter(|_| record.receptor.is_some()).unwrap_or_default(),
        receptor: record.receptor.clone().unwrap_or_default(),
        version: record.version.clone().unwrap_or_default(),
        scene: record.scene.clone().filter(|_| is_scene_known).unwrap_or_default(),
        code,
    };
    Some((key, counts))
}

pub(crate) fn select(connection: &Connection, query: &TallyQuery) -> rusqlite::Result<Vec<(TallyKey, Counts)>> {
    let sql = "SELECT start, tool, receptor, version, scene, code, counts FROM tallies
               WHERE grain = ?1 AND is_total = ?2 AND start >= ?3 AND start < ?4 AND (?5 IS NULL OR tool = ?5)";
    let tool = if let Detail::Tool(tool) = &query.detail { Some(tool) } else { None };
    let values =
        params![query.grain as i64, query.detail == Detail::Totals, query.starts.start, query.starts.end, tool];
    let tally = |row: &Row<'_>| {
        let key = TallyKey {
            start: row.get(0)?,
            tool: row.get(1)?,
            receptor: row.get(2)?,
            version: row.get(3)?,
            scene: row.get(4)?,
            code: Some(row.get_ref(5)?.as_str()?)
                .filter(|code| !code.is_empty())
                .and_then(|code| Code::deserialize(StrDeserializer::<Error>::new(code)).ok()),
        };
        Ok((key, parse(row.get_ref(6)?.as_bytes()?)?))
    };
    connection.prepare_cached(sql)?.query_map(values, tally)?.collect()
}

/// Forgets the tallies that ended before `from`.
pub(crate) fn prune(connection: &Connection, from: Timestamp) -> rusqlite::Result<()> {
    let mut delete =
        connection.prepare_cached("DELETE FROM tallies WHERE grain = ?1 AND is_total IN (0, 1) AND start < ?2")?;
    Grain::ALL.into_iter().try_for_each(|grain| delete.execute([grain as i64, grain.floor(from.as_second())]).map(drop))
}
