//! The table of facts.

use reach_core::{Change, Fact, FactKind, json};
use rusqlite::{Connection, OptionalExtension, Row, ToSql, params};

use crate::keys::Keys;

pub(crate) fn select(
    connection: &Connection,
    keys: &Keys,
    kind: FactKind,
    condition: &str,
    value: impl ToSql,
) -> rusqlite::Result<Vec<Fact>> {
    let opened = |row: &Row<'_>| {
        let name: String = row.get(0)?;
        Ok(Fact {
            value: keys.cipher.open_json(&label(kind, &name), row.get_ref(2)?.as_blob()?)?,
            version: row.get(1)?,
            name,
        })
    };
    let sql = format!("SELECT name, version, sealed FROM facts WHERE kind = ?1 AND {condition}");
    connection.prepare_cached(&sql)?.query_map(params![kind_name(kind), value], opened)?.collect()
}

pub(crate) fn change(connection: &Connection, keys: &Keys, change: &Change) -> rusqlite::Result<bool> {
    let (kind, name) = (kind_name(change.kind), &change.name);
    let found: Option<i64> = connection
        .query_row("SELECT version FROM facts WHERE kind = ?1 AND name = ?2", [kind, name], |row| row.get(0))
        .optional()?;
    if change.if_version.is_some_and(|wanted| wanted != found.unwrap_or(0))
        || (change.value.is_none() && found.is_none())
    {
        return Ok(false);
    }
    let is_watched = matches!(change.kind, FactKind::Key | FactKind::Pause | FactKind::Rollout | FactKind::Secret);
    let sql = "UPDATE store SET last_version = last_version + 1, revision = revision + ?1 RETURNING last_version";
    let version: i64 = connection.query_row(sql, [is_watched], |row| row.get(0))?;
    match &change.value {
        Some(value) => {
            let (sealed, expires_at) = (
                keys.cipher.seal(&label(change.kind, name), value.to_string().as_bytes())?,
                change.expires_at.map(|at| at.as_millisecond()),
            );
            let sql = "INSERT OR REPLACE INTO facts (kind, name, version, expires_at, due_at, sealed) VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
            connection.execute(
                sql,
                params![kind, name, version, expires_at, change.due_at.map(|at| at.as_millisecond()), sealed],
            )?
        }
        None => connection.execute("DELETE FROM facts WHERE kind = ?1 AND name = ?2", [kind, name])?,
    };
    keys.chain.append(connection, change.record.as_ref().map(json::compact).as_deref()).map(|()| true)
}

fn label(kind: FactKind, name: &str) -> String {
    format!("{} {name}", kind_name(kind))
}

fn kind_name(kind: FactKind) -> &'static str {
    match kind {
        FactKind::Key => "key",
        FactKind::Pause => "pause",
        FactKind::Secret => "secret",
        FactKind::Token => "token",
        FactKind::Ticket => "ticket",
        FactKind::Notice => "notice",
        FactKind::Callback => "callback",
        FactKind::Task => "task",
        FactKind::Rollout => "rollout",
        FactKind::Session => "session",
        FactKind::Drift => "drift",
    }
}
