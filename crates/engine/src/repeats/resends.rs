//! Knows the requests that have had an earlier call sent again.
//!
//! Such a request has no call of its own, though it may have taken effect. If its retry ran as a new call and failed,
//! its caller would be told that nothing was changed. So the call lists these requests, and a fact leads from each
//! request to the call, which by then may no longer be found by its arguments.

use reach_core::{Call, FactKind, Failure, StoreError, later};

use crate::env::Env;
use crate::fact_table::FactTable;
use crate::repeats::fingerprint::is_retry;
use crate::stored::doubt::resend;

/// Sends `first` again for the request that has made `repeat`, and gives what [`resend`] gives.
pub(super) async fn resend_for(env: &Env, mut first: Call, repeat: &Call) -> Result<Option<Call>, Failure> {
    if let Some(request) = &repeat.claim.request
        && !is_retry(&first, repeat)
    {
        let expires_at = later(env.now(), env.settings().keep_writes);
        resends(env).set(request, &first.id, expires_at, None).await?;
        first.claim.note_resend(request.clone());
    }
    resend(env, first).await
}

/// The call that an earlier attempt at the request of `call` has sent again, if there is one.
pub(super) async fn resent_by(env: &Env, call: &Call) -> Result<Option<Call>, StoreError> {
    let Some(request) = &call.claim.request else { return Ok(None) };
    let Some(id) = resends(env).get::<String>(request).await? else { return Ok(None) };
    let first = env.reader.get(&id).await?;
    Ok(first.filter(|first| is_retry(first, call)))
}

fn resends(env: &Env) -> FactTable<'_> {
    FactTable { facts: &*env.facts, kind: FactKind::Resend, now: env.now() }
}
