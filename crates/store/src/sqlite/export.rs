//! A store's rows as they are, sealed, for a copy into PostgreSQL.

use std::path::Path;

use reach_core::StoreError;
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use serde_json::{Map, Value};

use super::process_lock::ProcessLock;
use super::{FILE, Sqlite, audit, sealed_keys};
use crate::keys::Keys;

const BATCH: i64 = 1000;
const BATCH_BYTES: usize = 16 << 20;

/// One table, and its columns under the names that PostgreSQL has for them.
pub(crate) struct Table {
    pub(crate) name: &'static str,
    columns: &'static str,
}

impl Table {
    pub(crate) const ALL: [Self; 7] = [
        Self {
            name: "calls",
            columns: "id, state, revision, status, key, derived, resource, iif(overtaken, 'true', 'false') AS overtaken, \
                      claimed_until, due_at, 0 AS process, sealed",
        },
        Self { name: "facts", columns: "kind, name, version, expires_at, due_at, sealed" },
        Self { name: "spending", columns: "account, spent, ends_at" },
        Self { name: "audit", columns: "0 AS chain, seq AS place, record, mac, amendment, content" },
        Self { name: "plan_changes", columns: "id, revision, sealed" },
        Self { name: "parties", columns: "id, parties" },
        Self {
            name: "notes",
            columns: "shelf, key, owner, revision, until, iif(is_binding, 'true', 'false') AS is_binding, sealed",
        },
    ];

    /// Where its rows come from, each with a rowid. The parties have none, and go by those of their calls.
    fn source(&self) -> &'static str {
        if self.name == "parties" {
            "(SELECT calls.rowid AS rowid, id, parties FROM calls JOIN parties USING (id))"
        } else {
            self.name
        }
    }
}

impl Sqlite {
    /// Whether `folder` holds a store in which anything has happened, or one that cannot be read.
    pub fn has_records(folder: &Path) -> bool {
        let sql = "SELECT EXISTS (SELECT 1 FROM audit UNION ALL SELECT 1 FROM facts)";
        let look = || Connection::open(folder.join(FILE))?.query_row(sql, [], |row| row.get(0));
        Self::exists(folder) && look().unwrap_or(true)
    }

    /// Whether another process has the store open.
    pub fn is_in_use(&self) -> bool {
        let Some(file) = &self.watcher.file else { return false };
        file.path.parent().is_some_and(|folder| ProcessLock::has_others(folder, &self.process()))
    }

    pub(crate) fn keys(&self) -> &Keys {
        &self.keys
    }

    /// The sealed keys, and the sealed start of the chain.
    pub(crate) async fn seals(&self) -> Result<[Vec<u8>; 2], StoreError> {
        self.searcher.run(|connection| Ok([sealed_keys(connection)?, audit::sealed_start(connection)?])).await
    }

    pub(crate) async fn size(&self, table: &Table) -> Result<i64, StoreError> {
        let sql = format!("SELECT count(*) FROM {}", table.name);
        self.searcher.run(move |connection| connection.query_row(&sql, [], |row| row.get(0))).await
    }

    /// A batch of the rows after the rowid `after`, each with its rowid. Bytes are written as PostgreSQL reads them.
    pub(crate) async fn rows(&self, table: &Table, after: i64) -> Result<Vec<(i64, Value)>, StoreError> {
        let sql = format!(
            "SELECT rowid, {} FROM {} WHERE rowid > ?1 ORDER BY rowid LIMIT {BATCH}",
            table.columns,
            table.source()
        );
        let read = move |connection: &Connection| {
            let mut select = connection.prepare(&sql)?;
            let names: Vec<String> = select.column_names().map(str::to_owned).collect();
            let row = |row: &rusqlite::Row<'_>| {
                let mut members = Map::new();
                for (index, name) in names.iter().enumerate().skip(1) {
                    let value = match row.get_ref(index)? {
                        ValueRef::Null => Value::Null,
                        ValueRef::Integer(number) => number.into(),
                        ValueRef::Blob(bytes) => format!("\\x{}", hex::encode(bytes)).into(),
                        text => text.as_str()?.into(),
                    };
                    members.insert(name.clone(), value);
                }
                Ok::<_, rusqlite::Error>((row.get(0)?, members.into()))
            };
            let mut rows = select.query([after])?;
            let mut batch = Vec::new();
            let mut bytes = 0;
            while bytes < BATCH_BYTES
                && let Some(next) = rows.next()?
            {
                bytes += (0..names.len())
                    .filter_map(|index| next.get_ref(index).ok()?.as_bytes().ok())
                    .map(<[u8]>::len)
                    .sum::<usize>();
                batch.push(row(next)?);
            }
            Ok(batch)
        };
        self.searcher.run(read).await
    }
}
