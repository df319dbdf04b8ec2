//! Counts of ended calls for each minute, hour, day and week, so that a month is scored from a few rows.

use jiff::Timestamp;
use reach_core::{Counts, Detail, Grain, TallyKey, TallyQuery, json};
use rusqlite::{Connection, OptionalExtension, Row, ToSql, params};

use super::parse;
use crate::digest::{Changes, code_named};

pub(crate) fn save(connection: &Connection, changes: Changes) -> rusqlite::Result<()> {
    let mut select = connection.prepare_cached(
            "SELECT counts FROM tallies WHERE (grain, is_total, start, tool, receptor, version, scene, code) = (?, ?, ?, ?, ?, ?, ?, ?)",
        )?;
    let mut replace = connection.prepare_cached("INSERT OR REPLACE INTO tallies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for ((grain, is_total, key), mut counts) in changes.in_every_grain() {
        let grain = grain as i64;
        let code = key.code.map(|code| code.to_string()).unwrap_or_default();
        let key: [&dyn ToSql; 8] =
            [&grain, &is_total, &key.start, &key.tool, &key.receptor, &key.version, &key.scene, &code];
        let earlier = select.query_row(&key[..], |row| parse::<Counts>(row.get_ref(0)?.as_bytes()?)).optional()?;
        if let Some(earlier) = earlier {
            counts.add(&earlier, 1);
        }
        replace.execute(&[&key[..], &[&json::compact(&counts)]].concat()[..])?;
    }
    Ok(())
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
            code: code_named(row.get_ref(5)?.as_str()?),
        };
        Ok((key, parse(row.get_ref(6)?.as_bytes()?)?))
    };
    connection.prepare_cached(sql)?.query_map(values, tally)?.collect()
}

/// Forgets the tallies that ended before `from`.
pub(crate) fn prune(connection: &Connection, from: Timestamp) -> rusqlite::Result<()> {
    let mut delete =
        connection.prepare_cached("DELETE FROM tallies WHERE grain = ?1 AND is_total IN (0, 1) AND start < ?2")?;
    for grain in Grain::ALL {
        delete.execute([grain as i64, grain.floor(from.as_second())])?;
    }
    Ok(())
}
