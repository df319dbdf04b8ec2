//! Finds the call that holds a claim, and ends the claims that no longer hold.

use reach_core::{Call, Event, State, Status};
use tokio::time::Instant;

use crate::env::Env;
use crate::ledger::commits::CommitError;
use crate::stored::doubt::verify_if_due;
use crate::stored::sweep::sweep;

/// The call that holds `digest`, once all has been learnt about it that can be by `deadline`.
pub(super) async fn claimant(env: &Env, digest: &str, deadline: Instant) -> Result<Option<Call>, CommitError> {
    let mut found = env.reader.claimant(digest).await?;
    // It may only look as if it were running, because its process has died.
    if found.as_ref().is_some_and(|first| first.state() == State::Running && !env.leases.has(&first.id)) {
        Box::pin(sweep(env)).await?;
        found = env.reader.claimant(digest).await?;
    }
    if let Some(first) = &mut found
        && verify_if_due(env, first, Some(deadline)).await
    {
        found = env.reader.claimant(digest).await?;
    }
    Ok(found)
}

/// Lets `call` run although it equals `first`, which has ended. Two that do so at the same moment still meet.
pub(super) async fn supersede(env: &Env, first: &Call, call: &mut Call) -> Result<(), CommitError> {
    release_derived(env, &first.id).await?;
    // Any number of older calls with keys of their own may hold the digest too.
    let other = env.reader.claimant(&call.claim.derived).await?;
    call.claim.shares_derived = other
        .is_some_and(|other| other.id < first.id && other.state() == State::Ended && other.status() != Status::Denied);
    Ok(())
}

/// Lets a later write without a key run, although it equals the call `id`, which has ended.
pub(super) async fn release_derived(env: &Env, id: &str) -> Result<(), CommitError> {
    while let Some(mut call) = ended(env, id).await?.filter(|call| call.claim.holds_derived) {
        call.claim.release_derived();
        if env.ledger.commit(&mut call, Event::Revise).await? {
            break;
        }
    }
    Ok(())
}

/// The same for any later write, even one with its key.
pub(crate) async fn release_wholly(env: &Env, id: &str) -> Result<(), CommitError> {
    let has_claim = |call: &Call| call.claim.holds_derived || call.claim.key.is_some();
    while let Some(mut call) = ended(env, id).await?.filter(has_claim) {
        call.claim.holds_derived = false;
        if let Some(key) = call.claim.key.take()
            && call.status() == Status::Success
        {
            // The next write under that key is a new one to the upstream too, so earlier failures must not lend it their id.
            while let Some(former) = env.reader.former_claimant(&key).await? {
                Box::pin(release_wholly(env, &former.id)).await?;
            }
        }
        if env.ledger.commit(&mut call, Event::Revise).await? {
            break;
        }
    }
    Ok(())
}

/// The call once no process is sending it, or as it stands at `deadline`.
pub(super) async fn wait_until_sent(env: &Env, call: Call, deadline: Instant) -> Call {
    env.reader.wait(call, deadline, |state| state != State::Running).await
}

async fn ended(env: &Env, id: &str) -> Result<Option<Call>, CommitError> {
    Ok(env.reader.get(id).await?.filter(|call| call.state() == State::Ended))
}
