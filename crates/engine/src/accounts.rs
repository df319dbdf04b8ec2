//! A user's way from the link that a call gave them to a connected account.

use reach_core::{Change, FactKind, Ticket};

use crate::{Engine, EngineError};

impl Engine {
    /// The invitation called `name` and the receptor that it is for, if it is still open.
    pub async fn ticket(&self, name: &str) -> Result<(Ticket, String), EngineError> {
        let ticket: Ticket = self.ledger.store.fact(FactKind::Ticket, name).await?.ok_or_else(lapsed)?.read()?;
        let receptor = self.catalog().tool(&ticket.principal.tool).map(|tool| tool.receptor.clone());
        receptor.filter(|_| self.clock.now() < ticket.expires_at).map(|receptor| (ticket, receptor)).ok_or_else(lapsed)
    }

    /// Uses up the invitation called `name`, with the `code` that the provider gave the user.
    pub async fn connect(&self, name: &str, code: &str) -> Result<String, EngineError> {
        let ((ticket, receptor), catalog) = (self.ticket(name).await?, self.catalog());
        let tool = catalog.tool(&ticket.principal.tool).ok_or_else(lapsed)?;
        if !self.ledger.store.change(Change::remove(FactKind::Ticket, name)).await? {
            return Err(lapsed());
        }
        tool.link
            .connect(&ticket, code, &self.services())
            .await
            .map_err(|failure| EngineError::Unavailable(failure.message))?;
        Ok(receptor)
    }
}

fn lapsed() -> EngineError {
    EngineError::Invalid(
        "This link has been used or has expired. Ask for the same thing again to get a new one.".to_owned(),
    )
}
