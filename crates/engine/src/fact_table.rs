//! What a front door may keep in the store: facts of one kind, and nothing else.

use jiff::Timestamp;
use reach_core::{Change, Fact, FactKind, FactPage, Facts, StoreError};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The facts of one kind.
#[derive(Clone, Copy)]
pub struct FactTable<'a> {
    pub(crate) facts: &'a dyn Facts,
    pub(crate) kind: FactKind,
    pub(crate) now: Timestamp,
}

impl FactTable<'_> {
    /// The value called `name`.
    pub async fn get<T: DeserializeOwned>(self, name: &str) -> Result<Option<T>, StoreError> {
        self.facts.fact(self.kind, name).await?.map(|fact| fact.read()).transpose()
    }

    /// A page of the facts whose names begin with `prefix`, from the name that follows `after`.
    pub async fn under(self, prefix: &str, after: Option<&str>) -> Result<FactPage, StoreError> {
        self.facts.facts_under(self.kind, prefix, after).await
    }

    /// Puts `value` in the place of `fact` until `expires_at`, unless somebody has changed that meanwhile.
    pub async fn update(
        self,
        fact: &Fact,
        value: &(impl Serialize + Sync),
        expires_at: Timestamp,
    ) -> Result<(), StoreError> {
        let change = Change::set(self.kind, &fact.name, value).at_version(fact.version);
        self.facts.change(Change { expires_at: Some(expires_at), ..change }).await.map(drop)
    }

    /// Keeps `value` until `expires_at`. If there is a `record`, the audit log is told that with the same commit.
    pub async fn set(
        self,
        name: &str,
        value: &(impl Serialize + Sync),
        expires_at: Timestamp,
        record: Option<String>,
    ) -> Result<(), StoreError> {
        let mut change = Change { expires_at: Some(expires_at), ..Change::set(self.kind, name, value) };
        if let Some(what) = record {
            change = change.recorded(what, self.now);
        }
        self.facts.change(change).await.map(drop)
    }

    /// Notes `name` until `expires_at`, and says whether it was new.
    pub async fn note_once(self, name: &str, expires_at: Timestamp) -> Result<bool, StoreError> {
        self.facts
            .change(Change { expires_at: Some(expires_at), ..Change::set(self.kind, name, &true).at_version(0) })
            .await
    }

    /// Removes the value called `name`, if there is one.
    pub async fn remove(self, name: &str) -> Result<(), StoreError> {
        self.facts.change(Change::remove(self.kind, name)).await.map(drop)
    }
}
