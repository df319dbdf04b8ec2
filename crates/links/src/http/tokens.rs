//! Tokens that the gateway obtains for itself or for a user, and keeps in the store.
//!
//! Providers often accept a refresh token only once. So one task in one process refreshes while
//! the others wait for its token, and a new refresh token is stored before anything uses it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use jiff::Timestamp;
use reach_core::text::unguessable;
use reach_core::{
    Advice, Code, Failure, Message, Principal, Services, StoreError, Ticket, TokenName, json, later, locked,
};
use reach_outbound::oauth::TokenError;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::client::Clients;
use super::grants::{Grant, Issued, REQUEST_TIME};

/// How long others leave a refresh to the process that began it.
const REFRESH_LEASE: Duration = REQUEST_TIME.saturating_add(Duration::from_secs(5));

const POLL: Duration = Duration::from_millis(50);
const TICKET_LIFE: Duration = Duration::from_secs(600);
const STORE_ATTEMPTS: usize = 3;

/// Where one credential's tokens come from.
pub(super) struct TokenSource {
    receptor: String,
    grant: Grant,
    clients: Arc<Clients>,
    /// One lock for each token that some task is refreshing.
    turns: Mutex<HashMap<TokenName, Weak<tokio::sync::Mutex<()>>>>,
    last_seen: Mutex<Option<Stored>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Stored {
    access: Option<String>,
    good_until: Option<Timestamp>,
    refresh: Option<String>,
    refreshing_until: Option<Timestamp>,
}

impl TokenSource {
    pub(super) fn new(receptor: &str, grant: Grant, clients: Arc<Clients>) -> Self {
        Self { receptor: receptor.to_owned(), grant, clients, turns: Mutex::default(), last_seen: Mutex::default() }
    }

    pub(super) fn is_per_user(&self) -> bool {
        self.grant.is_per_user()
    }

    /// Whether a token can be had, without asking for one.
    pub(super) async fn ready(&self, principal: &Principal, services: &Services) -> Result<(), Failure> {
        let name = self.name(principal, services)?;
        if self.is_per_user() && read(&name, services).await?.1 == 0 {
            return Err(self.invite(name, principal, services).await);
        }
        Ok(())
    }

    /// An access token that is not the `refused` one.
    pub(super) async fn token(
        &self,
        principal: &Principal,
        refused: Option<&str>,
        services: &Services,
    ) -> Result<String, Failure> {
        let name = self.name(principal, services)?;
        let usable = |stored: &Stored| {
            let is_fresh = stored.good_until.is_none_or(|end| services.clock.now() < end);
            stored.access.clone().filter(|access| is_fresh && Some(access.as_str()) != refused)
        };
        if let Some(access) = usable(&self.recall(&name, services).await?) {
            return Ok(access);
        }
        let turn = self.turn(&name);
        // Whoever waited a whole lease for a provider that hangs would only wait as long again.
        let _turn = tokio::time::timeout(REFRESH_LEASE, turn.lock())
            .await
            .map_err(|_| self.failure(&TokenError::Unavailable("it does not answer".to_owned())))?;
        loop {
            let (stored, version) = read(&name, services).await?;
            if let Some(access) = usable(&stored) {
                return Ok(access);
            }
            if self.is_per_user() && stored.refresh.is_none() {
                services.tokens.remove(&name, version).await.map_err(unstored)?;
                return Err(self.invite(name, principal, services).await);
            }
            let claimed =
                Stored { refreshing_until: Some(later(services.clock.now(), REFRESH_LEASE)), ..stored.clone() };
            let is_free = stored.refreshing_until.is_none_or(|end| end <= services.clock.now());
            let has_lease = is_free && services.tokens.set(&name, &claimed, Some(version)).await.map_err(unstored)?;
            if !has_lease {
                tokio::time::sleep(POLL).await;
            } else if let Some(access) = self.refresh(&name, claimed, services).await? {
                return Ok(access);
            }
        }
    }

    /// The stored token. One that all users share serves on while the store is down, as reads do.
    async fn recall(&self, name: &TokenName, services: &Services) -> Result<Stored, Failure> {
        let found = read(name, services).await.map(|(stored, _)| stored);
        let mut last = locked(&self.last_seen);
        if !self.is_per_user()
            && let Ok(stored) = &found
        {
            *last = Some(stored.clone());
        }
        found.or_else(|failure| last.clone().ok_or(failure))
    }

    /// Redeems the code that a user brought back.
    pub(super) async fn connect(&self, ticket: &Ticket, code: &str, services: &Services) -> Result<(), Failure> {
        let name = self.name(&ticket.principal, services)?;
        if name.as_str() != ticket.token {
            return Err(Failure::new(Code::Expired, Message::InvitationOutdated, Advice::AskForNewLink));
        }
        let issued = self
            .grant
            .redeem(&self.clients, code, &ticket.verifier, &callback(services))
            .await
            .map_err(|error| self.failure(&error))?;
        let token = stored(issued, None, services);
        let user = ticket.principal.user.as_deref().unwrap_or_default();
        keep(|| services.tokens.connect(&name, &token, user, services.clock.now())).await
    }

    /// The new access token; or nothing, if the user must connect again.
    async fn refresh(&self, name: &TokenName, claimed: Stored, services: &Services) -> Result<Option<String>, Failure> {
        let (next, result) = match self.grant.obtain(&self.clients, claimed.refresh.as_deref()).await {
            Ok(issued) => {
                let next = stored(issued, claimed.refresh.clone(), services);
                (next.clone(), Ok(next.access))
            }
            Err(TokenError::InvalidGrant) if self.is_per_user() => (Stored::default(), Ok(None)),
            Err(error) => (Stored { refreshing_until: None, ..claimed.clone() }, Err(self.failure(&error))),
        };
        // A failure must not erase a token that the user has connected meanwhile.
        let (present, version) = read(name, services).await.unwrap_or((claimed.clone(), -1));
        match &result {
            Ok(Some(_)) => keep(|| services.tokens.set(name, &next, None)).await?,
            _ if present.refreshing_until == claimed.refreshing_until => {
                keep(|| services.tokens.set(name, &next, Some(version))).await?
            }
            _ => {}
        }
        result
    }

    /// The failure that hands the user a link, with which they connect their account.
    async fn invite(&self, token: TokenName, principal: &Principal, services: &Services) -> Failure {
        let state = unguessable();
        let verifier = unguessable();
        let expires_at = later(services.clock.now(), TICKET_LIFE);
        let Some(url) = self.grant.authorize_url(&state, &verifier, &callback(services)) else {
            return super::unbuildable();
        };
        let token = token.as_str().to_owned();
        let ticket = Ticket { principal: principal.clone(), authorize_url: url.into(), verifier, token, expires_at };
        if let Err(error) = services.tokens.invite(&state, &ticket).await {
            return unstored(error);
        }
        let message = Message::AccountNotConnected { receptor: self.receptor.clone() };
        let failure = Failure::new(Code::AccountNotConnected, message, Advice::GiveUserUrl);
        Failure { url: Some(format!("{}/connect/{state}", services.url)), ..failure }
    }

    /// The name of the stored token. It changes with the settings that the token was issued under.
    fn name(&self, principal: &Principal, services: &Services) -> Result<TokenName, Failure> {
        let settings = self.grant.identity().map_err(|why| crate::fault::missing(&self.receptor, &why))?;
        let user = if self.is_per_user() { principal.user.as_ref() } else { None };
        if user.is_none() && self.is_per_user() {
            return Err(Failure::new(Code::Forbidden, Message::NeedsUser, Advice::SayWhoUserIs));
        }
        // Two issuers or tenants may well have a user of the same name.
        let issuer = user.and(principal.caller.split_once('/')).map(|(issuer, _)| issuer);
        let owner = match user.and(principal.tenant.as_ref()) {
            Some(tenant) => json!([settings, issuer, tenant]),
            None => json!([settings, issuer]),
        };
        Ok(services.tokens.name(user.map(String::as_str), &json::digest(owner)))
    }

    fn turn(&self, name: &TokenName) -> Arc<tokio::sync::Mutex<()>> {
        let mut turns = locked(&self.turns);
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(name).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(name.clone(), Arc::downgrade(&turn));
        turn
    }

    fn failure(&self, error: &TokenError) -> Failure {
        let message = Message::NoToken { receptor: self.receptor.clone(), why: error.to_string() };
        match error {
            TokenError::Unavailable(_) => Failure::new(Code::Unreachable, message, Advice::TryAgainSoon).retryable(),
            TokenError::InvalidGrant | TokenError::Other(_) => {
                Failure::new(Code::UpstreamAuth, message, Advice::TellOperator)
            }
        }
    }
}

fn callback(services: &Services) -> String {
    format!("{}/connect/callback", services.url)
}

/// A reply without a refresh token leaves the `earlier` one good.
fn stored(issued: Issued, earlier: Option<String>, services: &Services) -> Stored {
    // A token is given up a little early, so that it does not expire on its way.
    let good_until =
        issued.lifetime.map(|life| later(services.clock.now(), life - (life / 10).min(Duration::from_secs(30))));
    Stored { access: Some(issued.access), good_until, refresh: issued.refresh.or(earlier), refreshing_until: None }
}

/// The stored token and its version, which is 0 if there is none.
async fn read(name: &TokenName, services: &Services) -> Result<(Stored, i64), Failure> {
    let fact = services.tokens.get(name).await.map_err(unstored)?;
    fact.map_or(Ok((Stored::default(), 0)), |fact| Ok((fact.read().map_err(unstored)?, fact.version)))
}

/// Tries to `store` a token several times. The provider has already retired the old refresh token, so one busy moment
/// of the store must not lose the new one.
async fn keep<F: Future<Output = Result<bool, StoreError>>>(store: impl Fn() -> F) -> Result<(), Failure> {
    for _ in 1..STORE_ATTEMPTS {
        if store().await.is_ok() {
            return Ok(());
        }
    }
    store().await.map(drop).map_err(unstored)
}

fn unstored(error: StoreError) -> Failure {
    error.into_failure(|why| Message::TokenStoreFailed { why })
}
