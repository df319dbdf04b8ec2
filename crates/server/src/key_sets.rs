//! The public keys of each issuer, fetched when they are first needed and again when they may have changed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use reach_catalog::Issuer;
use reach_core::locked;
use reach_outbound::Network;
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use crate::issuers::{discover, document};

/// After this long a set is fetched again, so that a key which was withdrawn stops working.
const FRESH: Duration = Duration::from_secs(300);

/// How long a set outlasts an issuer that is down.
const USABLE: Duration = Duration::from_secs(3600);

/// The least time between two fetches, since anybody can cause one by sending a token with a new `kid`.
const REFETCH_PAUSE: Duration = Duration::from_secs(5);

/// An issuer and its `jwks_url`.
type Source = (String, Option<Url>);

#[derive(Default)]
pub(crate) struct KeySets(Mutex<HashMap<Source, Arc<KeySet>>>);

#[derive(Default)]
struct KeySet {
    fetched: Mutex<Option<Fetched>>,
    /// The time before which there is no other fetch. The lock is held during a fetch.
    turn: tokio::sync::Mutex<Option<Instant>>,
}

struct Fetched {
    at: Instant,
    keys: Vec<(Option<String>, DecodingKey)>,
}

impl KeySets {
    /// The keys of `issuer` that a token with this `kid` may be signed with.
    pub(crate) async fn keys(
        &self,
        issuer: &Issuer,
        kid: Option<&str>,
        network: &Network,
    ) -> Result<Vec<DecodingKey>, String> {
        let set = locked(&self.0).entry((issuer.issuer.clone(), issuer.jwks_url.clone())).or_default().clone();
        let known = |age| set.matching(kid, age).filter(|keys| !keys.is_empty());
        if let Some(keys) = known(FRESH) {
            return Ok(keys);
        }
        // Only the request that fetches waits for a slow issuer, unless the others have no key at all.
        let mut pause = match (set.turn.try_lock(), known(USABLE)) {
            (Ok(turn), _) => turn,
            (Err(_), Some(keys)) => return Ok(keys),
            (Err(_), None) => set.turn.lock().await,
        };
        if known(FRESH).is_none() && pause.is_none_or(|until| until <= Instant::now()) {
            // The pause is set before the fetch too, so that a caller who hangs up cannot get round it.
            *pause = Some(Instant::now() + REFETCH_PAUSE);
            let fetched = fetch(issuer, network).await;
            *pause = Some(Instant::now() + REFETCH_PAUSE);
            match fetched {
                Ok(fetched) => {
                    // No pause follows the first fetch, since a rotation may come right after it.
                    let is_first = locked(&set.fetched).replace(fetched).is_none();
                    if is_first {
                        *pause = None;
                    }
                }
                Err(why) => tracing::warn!("the keys of the issuer `{}` could not be fetched: {why}", issuer.name),
            }
        }
        set.matching(kid, USABLE)
            .ok_or_else(|| "The token cannot be checked: its issuer's keys could not be fetched.".to_owned())
    }
}

impl KeySet {
    fn matching(&self, kid: Option<&str>, age: Duration) -> Option<Vec<DecodingKey>> {
        let fetched = locked(&self.fetched);
        let keys = fetched.as_ref().filter(|fetched| fetched.at.elapsed() < age)?.keys.iter();
        Some(keys.filter(|(id, _)| kid.is_none() || id.as_deref() == kid).map(|(_, key)| key.clone()).collect())
    }
}

async fn fetch(issuer: &Issuer, network: &Network) -> Result<Fetched, String> {
    let url = match &issuer.jwks_url {
        Some(url) => url.clone(),
        None => discover(&issuer.issuer, "jwks_uri", network).await?,
    };
    let set = document(url, network).await?;
    // A set may hold keys of kinds that are unknown here, beside those that sign tokens.
    let signing = |listed: &Value| {
        let key: Jwk = serde_json::from_value(listed.clone()).ok()?;
        let signs = key.common.public_key_use.as_ref().is_none_or(|used| *used == PublicKeyUse::Signature);
        if !signs {
            return None;
        }
        Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?))
    };
    let listed = set["keys"].as_array().ok_or("the key set has no `keys`")?;
    Ok(Fetched { at: Instant::now(), keys: listed.iter().filter_map(signing).collect() })
}
