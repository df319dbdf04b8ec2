//! The table of facts.

use reach_core::{Change, Fact, FactKind, json};
use rusqlite::{Connection, OptionalExtension, Row, ToSql, params};

use super::{Sql, audit};
use crate::keys::Keys;

pub(crate) fn select(
    connection: &Connection,
    keys: &Keys,
    kind: FactKind,
    condition: &str,
    value: impl ToSql,
) -> rusqlite::Result<Vec<Fact>> {
    let opened = |row: &Row<'_>| {
        keys.cipher.open_fact(kind.as_str(), row.get(0)?, row.get(1)?, row.get_ref(2)?.as_blob()?).sql()
    };
    let sql = format!("SELECT name, version, sealed FROM facts WHERE kind = ?1 AND {condition}");
    connection.prepare_cached(&sql)?.query_map(params![kind.as_str(), value], opened)?.collect()
}

pub(crate) fn change(connection: &Connection, keys: &Keys, change: &Change) -> rusqlite::Result<bool> {
    let kind = change.kind.as_str();
    let name = &change.name;
    let found: Option<i64> = connection
        .query_row("SELECT version FROM facts WHERE kind = ?1 AND name = ?2", [kind, name], |row| row.get(0))
        .optional()?;
    let is_outdated = change.if_version.is_some_and(|wanted| wanted != found.unwrap_or(0));
    let removes_nothing = change.value.is_none() && found.is_none();
    if is_outdated || removes_nothing {
        return Ok(false);
    }
    let sql = "UPDATE store SET last_version = last_version + 1, revision = revision + ?1 RETURNING last_version";
    let version: i64 = connection.query_row(sql, [change.kind.is_watched()], |row| row.get(0))?;
    match &change.value {
        Some(value) => {
            let sealed = keys.cipher.seal_fact(kind, name, value).sql()?;
            let expires_at = change.expires_at.map(|at| at.as_millisecond());
            let due_at = change.due_at.map(|at| at.as_millisecond());
            let sql = "INSERT OR REPLACE INTO facts (kind, name, version, expires_at, due_at, sealed) VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
            connection.execute(sql, params![kind, name, version, expires_at, due_at, sealed])?
        }
        None => connection.execute("DELETE FROM facts WHERE kind = ?1 AND name = ?2", [kind, name])?,
    };
    let record = change.record.as_ref().map(json::compact);
    audit::append(connection, &keys.chain, record.as_slice())?;
    Ok(true)
}
