//! A user's way from the link that a call gave them to a connected account.

use reach_catalog::Tool;
use reach_core::{Change, FactKind, Message, Ticket};

use crate::env::Env;
use crate::error::EngineError;

/// The invitation called `name` and the tool that needed it, if it is still open.
pub(crate) async fn ticket<'a>(env: &'a Env, name: &str) -> Result<(Ticket, &'a Tool), EngineError> {
    let ticket: Ticket = env.facts.fact(FactKind::Ticket, name).await?.ok_or_else(lapsed)?.read()?;
    let tool = env.catalog().tool(&ticket.principal.tool).ok_or_else(lapsed)?;
    if env.now() < ticket.expires_at { Ok((ticket, tool)) } else { Err(lapsed()) }
}

/// Uses up the invitation called `name`, with the `code` that the provider gave the user, and gives the receptor.
pub(crate) async fn connect(env: &Env, name: &str, code: &str) -> Result<String, EngineError> {
    let (ticket, tool) = ticket(env, name).await?;
    if !env.facts.change(Change::remove(FactKind::Ticket, name)).await? {
        return Err(lapsed());
    }
    let connected = tool.link.connect(&ticket, code, &env.services(tool)).await;
    connected.map_err(|failure| EngineError::Unavailable(*failure.message))?;
    Ok(tool.receptor.clone())
}

fn lapsed() -> EngineError {
    EngineError::Invalid(Message::InvitationLapsed)
}
