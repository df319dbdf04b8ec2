//! The queries on calls that decrypt nothing. They are the same in both stores.

use reach_core::{Head, StoreError};
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};

use crate::cipher::parse;
use crate::corrupt;

/// A condition follows this. Neither store reads a value in order to tell its length.
pub(crate) const SELECT: &str = "SELECT id, state, status, revision,
    CAST(length(sealed) + CASE WHEN state IN ('running', 'waiting')
        THEN (SELECT coalesce(sum(length(c.sealed)), 0) FROM plan_changes c WHERE c.id = calls.id) ELSE 0 END AS bigint),
    (SELECT parties FROM parties p WHERE p.id = calls.id) FROM calls WHERE";

/// The large calls that have ended, each with whether it is a plain read, and the bytes of itself and of all of its kind
/// that have ended since. The kinds are counted apart, so that neither can push out the other's fresh results.
///
/// The sizes are taken in a subquery, since SQLite copies every column that a window names, and so would load each call whole.
pub(crate) const LARGE: &str = "SELECT id, is_plain, size,
    sum(size) OVER (PARTITION BY is_plain ORDER BY due_at DESC, id DESC) AS bytes
    FROM (SELECT id, due_at, revision = 0 AND claimed_until IS NULL AS is_plain, length(sealed) AS size
        FROM calls WHERE state = 'ended' AND length(sealed) > 16384) AS sized";

/// The columns of [`SELECT`].
pub(crate) struct HeadRow<'a> {
    pub(crate) id: String,
    pub(crate) state: &'a str,
    pub(crate) status: &'a str,
    pub(crate) revision: i64,
    pub(crate) size: i64,
    pub(crate) parties: Option<&'a str>,
}

impl HeadRow<'_> {
    pub(crate) fn read(&self) -> Result<Head, StoreError> {
        Ok(Head {
            id: self.id.clone(),
            state: named(self.state)?,
            status: named(self.status)?,
            revision: self.revision.try_into().map_err(corrupt)?,
            size: self.size.try_into().map_err(corrupt)?,
            // Without them, whoever lists the call reads it whole.
            parties: self.parties.and_then(|parties| parse(parties.as_bytes()).ok()),
        })
    }
}

fn named<T: DeserializeOwned>(name: &str) -> Result<T, StoreError> {
    T::deserialize(StrDeserializer::<Error>::new(name)).map_err(corrupt)
}
