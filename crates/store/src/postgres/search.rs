//! Finds audit records through their index.

use jiff::Timestamp;
use reach_core::{AuditQuery, AuditRecord, HistoryQuery, Status, StoreError};
use tokio_postgres::types::ToSql;

use super::database::DatabaseError;
use super::history::key;
use super::listing::Lister;
use crate::records::{PageRoom, SMALL_CONTENT};

pub(super) async fn page(lister: Lister<'_>, query: AuditQuery) -> Result<Vec<AuditRecord>, StoreError> {
    let AuditQuery {
        call_id,
        trace_id,
        session,
        caller,
        tenant,
        user,
        tool,
        status,
        event,
        since,
        until,
        after,
        limit,
        newest_first,
    } = query;
    let status = status.map(|status| status.as_str().to_owned());
    let event = event.map(|event| event.to_string());
    let filters = [
        ("call_id", call_id),
        ("trace_id", trace_id),
        ("session", session),
        ("caller", caller),
        ("tenant", tenant),
        ("for_user", user),
        ("tool", tool),
        ("status", status),
        ("event", event),
    ];
    select(lister, format!("seq > {after}"), &filters, [since, until], newest_first, limit).await
}

pub(super) async fn search(lister: Lister<'_>, query: HistoryQuery) -> Result<Vec<AuditRecord>, StoreError> {
    let is_troubled = query.needs_trouble();
    let HistoryQuery {
        event,
        tool,
        receptor,
        version,
        caller,
        tenant,
        user,
        session,
        scene,
        trace_id,
        since,
        until,
        before,
        ..
    } = query.clone();
    let mut condition = event.map_or("is_latest".to_owned(), |event| format!("event = '{event}'"));
    if is_troubled {
        condition += " AND troubled";
    }
    if let Some(before) = before {
        condition += &format!(" AND seq < {before}");
    }
    if !query.statuses.is_empty() {
        let statuses: Vec<&str> = query.statuses.iter().copied().map(Status::as_str).collect();
        condition += &format!(" AND status IN ('{}')", statuses.join("', '"));
    }
    let filters = [
        ("code", query.code.map(|code| code.to_string())),
        ("tool", tool),
        ("receptor", receptor),
        ("version", version),
        ("caller", caller),
        ("tenant", tenant),
        ("for_user", user),
        ("session", session),
        ("scene", scene),
        ("trace_id", trace_id),
    ];
    select(lister, condition, &filters, [since, until], !query.oldest_first, query.limit).await
}

/// Finds records through the index. The query is not prepared, since one value may match a few rows and another most.
async fn select(
    lister: Lister<'_>,
    mut condition: String,
    filters: &[(&str, Option<String>)],
    [since, until]: [Option<Timestamp>; 2],
    newest_first: bool,
    limit: u32,
) -> Result<Vec<AuditRecord>, StoreError> {
    let (columns, values): (Vec<&str>, Vec<String>) =
        filters.iter().filter_map(|(column, value)| Some((*column, key(value.as_ref()?)))).unzip();
    for (column, number) in columns.iter().zip(1..) {
        condition += &format!(" AND {column} = ${number}");
    }
    if let Some(since) = since {
        condition += &format!(" AND at >= {}", since.as_millisecond());
    }
    if let Some(until) = until {
        condition += &format!(" AND at < {}", until.as_millisecond());
    }
    let order = if newest_first { "DESC" } else { "ASC" };
    let values: Vec<&(dyn ToSql + Sync)> = values.iter().map(|value| value as _).collect();
    let limit = limit as usize;
    let mut found = Vec::new();
    let mut room = PageRoom::new();
    // Rows are fetched until enough could be read, so that a page is short only at the end of its list.
    for offset in (0..).step_by(limit.max(1)) {
        let sql = format!(
            "SELECT seq, record, length(content), CASE WHEN length(content) <= {SMALL_CONTENT} THEN content END, chain, place
             FROM (SELECT seq, chain, place FROM history WHERE {condition} ORDER BY seq {order} LIMIT {limit} OFFSET {offset}) found
             JOIN audit USING (chain, place) ORDER BY seq {order}"
        );
        let connection = lister.database.acquire_for_search().await?;
        let rows = connection.query(&sql, &values).await.map_err(DatabaseError::from)?;
        connection.release();
        for row in &rows {
            found.extend(lister.record(row, &mut room).await?);
        }
        if rows.len() < limit || found.len() >= limit {
            break;
        }
    }
    found.truncate(limit);
    Ok(found)
}
