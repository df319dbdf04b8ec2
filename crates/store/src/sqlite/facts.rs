//! The table of facts.

use reach_core::{Change, Fact, FactKind, FactPage, PAGE_BYTES};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::{Sql, audit};
use crate::FACT_PAGE;
use crate::keys::Keys;

const SELECT: &str = "SELECT name, version, sealed FROM facts WHERE kind = ?1";

pub(crate) fn get(connection: &Connection, keys: &Keys, kind: FactKind, name: &str) -> rusqlite::Result<Option<Fact>> {
    let mut select = connection.prepare_cached(&format!("{SELECT} AND name = ?2"))?;
    select.query_row([kind.as_str(), name], |row| opened(keys, kind, row)).optional()
}

/// All of `kind` that can be read.
pub(crate) fn all(connection: &Connection, keys: &Keys, kind: FactKind) -> rusqlite::Result<Vec<Fact>> {
    Ok(connection.prepare(SELECT)?.query_map([kind.as_str()], |row| opened(keys, kind, row))?.flatten().collect())
}

pub(crate) fn page(
    connection: &Connection,
    keys: &Keys,
    kind: FactKind,
    prefix: &str,
    after: Option<&str>,
) -> rusqlite::Result<FactPage> {
    let sql = format!(
        "{SELECT} AND name >= coalesce(?3, ?2) AND name IS NOT ?3 AND name < ?2 || char(1114111) ORDER BY name"
    );
    let mut select = connection.prepare_cached(&sql)?;
    let mut rows = select.query(params![kind.as_str(), prefix, after])?;
    let mut page = FactPage::default();
    let mut bytes = 0;
    while !page.has_more
        && let Some(row) = rows.next()?
    {
        bytes += row.get_ref(2)?.as_blob()?.len();
        page.facts.push(opened(keys, kind, row)?);
        page.has_more = bytes >= PAGE_BYTES || page.facts.len() == FACT_PAGE;
    }
    Ok(page)
}

fn opened(keys: &Keys, kind: FactKind, row: &Row<'_>) -> rusqlite::Result<Fact> {
    keys.cipher.open_fact(kind.as_str(), row.get(0)?, row.get(1)?, row.get_ref(2)?.as_blob()?).sql()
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
    let record = change.record.clone().map(|mut record| record.to_text());
    audit::append(connection, keys, record.as_slice())?;
    Ok(true)
}
