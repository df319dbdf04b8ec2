//! The callers' keys that are made and revoked by command. Only their digests are kept.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use reach_catalog::{Caller, Catalog, key_digest};
use reach_core::text::unguessable;
use reach_core::{Change, Fact, FactKind, Facts, StoreError};
use serde::{Deserialize, Serialize};

const ID_LENGTH: usize = 12;

/// What is known of one key.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Key {
    /// The start of its digest, by which commands name it.
    pub id: String,
    /// Whose it is.
    pub caller: String,
    /// When it was made, unless it comes from the settings.
    pub created_at: Option<Timestamp>,
    /// When it stops working.
    pub ends_at: Option<Timestamp>,
}

/// Keys by their digests.
#[derive(Debug, Default)]
pub struct Keys(BTreeMap<String, Key>);

/// A key that nobody has yet.
pub fn generate() -> String {
    format!("reach_{}", unguessable())
}

/// Makes a key for `caller`, and gives it with its id.
pub async fn create(
    store: &dyn Facts,
    caller: &Caller,
    now: Timestamp,
    ends_at: Option<Timestamp>,
) -> Result<(String, Key), StoreError> {
    let secret = generate();
    let digest = key_digest(&secret);
    let key = Key { id: digest[..ID_LENGTH].to_owned(), caller: caller.name.clone(), created_at: Some(now), ends_at };
    let what = format!("key {} made for {}", key.id, key.caller);
    store.change(Change::set(FactKind::Key, digest, &key).recorded(what, now)).await?;
    Ok((secret, key))
}

/// Ends again those of the `earlier` keys that a restore has brought back, or has given a longer life.
pub async fn revoke_again(store: &dyn Facts, earlier: &[Fact], now: Timestamp) -> Result<(), StoreError> {
    let restored = Keys::read(store).await?;
    for fact in earlier {
        let key: Key = fact.read()?;
        let Some(end) = key.ends_at else { continue };
        let would_outlive = match restored.0.get(&fact.name) {
            Some(restored) => restored.ends_at.is_none_or(|later| later > end),
            // Only a key from the settings works without a fact.
            None => key.created_at.is_none(),
        };
        if would_outlive {
            let what = format!("key {} of {} revoked again as of {end:.0}", key.id, key.caller);
            store.change(Change::set(FactKind::Key, &fact.name, &key).recorded(what, now)).await?;
        }
    }
    Ok(())
}

impl Keys {
    /// Those in the store.
    pub async fn read(store: &dyn Facts) -> Result<Self, StoreError> {
        let facts = store.facts(FactKind::Key).await?;
        let keys = facts.iter().map(|fact| Ok((fact.name.clone(), fact.read()?)));
        keys.collect::<Result<_, _>>().map(Self)
    }

    /// These, and those in the settings.
    pub fn with_settings(mut self, catalog: &Catalog) -> Self {
        for caller in catalog.callers() {
            let Some(digest) = &caller.key_digest else { continue };
            let key = Key {
                id: digest[..ID_LENGTH].to_owned(),
                caller: caller.name.clone(),
                created_at: None,
                ends_at: None,
            };
            self.0.entry(digest.clone()).or_insert(key);
        }
        self
    }

    /// Each key.
    pub fn all(&self) -> impl Iterator<Item = &Key> {
        self.0.values()
    }

    /// Has the keys that are `chosen` stop working at `ends_at`, unless they do earlier, and gives them.
    pub async fn end(
        &self,
        store: &dyn Facts,
        chosen: impl Fn(&Key) -> bool,
        now: Timestamp,
        ends_at: Timestamp,
    ) -> Result<Vec<Key>, StoreError> {
        let mut ended = Vec::new();
        for (digest, key) in self.0.iter().filter(|(_, key)| chosen(key)) {
            if key.ends_at.is_some_and(|earlier| earlier <= ends_at) {
                continue;
            }
            let key = Key { ends_at: Some(ends_at), ..key.clone() };
            let what = format!("key {} of {} revoked as of {ends_at:.0}", key.id, key.caller);
            store.change(Change::set(FactKind::Key, digest, &key).recorded(what, now)).await?;
            ended.push(key);
        }
        Ok(ended)
    }

    /// Whose key has this digest. The store can end a key from the settings, but only one that it made names its holder.
    pub(crate) fn holder(&self, catalog: &Catalog, digest: &str, now: Timestamp) -> Option<Arc<Caller>> {
        match self.0.get(digest) {
            Some(key) if key.ends_at.is_some_and(|end| end <= now) => None,
            Some(key) if key.created_at.is_some() => catalog.caller(&key.caller).cloned(),
            _ => catalog.key_holder(digest).cloned(),
        }
    }
}
