//! Sends a read that is not stored first.

use reach_core::{Call, Charge, Failure, Outcome};
use reach_policy::quotas;

use crate::env::Env;
use crate::stages::admit::Admitted;
use crate::stages::send::send;

/// It touches the store before it is sent only if a budget covers it.
pub(crate) async fn read(env: &Env, admitted: Admitted<'_>, call: &mut Call) -> Result<Outcome, Failure> {
    call.charges = quotas::charges(env.catalog(), admitted.permitted.tool, call);
    if call.charges.is_empty() {
        return Ok(send(env, admitted, call).await.outcome);
    }
    if let Some(unfit) = env.ledger.charge(call.charges.clone()).await? {
        return Err(quotas::over_budget(env.catalog(), &unfit, env.now()));
    }
    let response = send(env, admitted, call).await;
    if !call.effort.has_left {
        _ = env.ledger.charge(call.charges.iter().map(Charge::refund).collect()).await;
    }
    Ok(response.outcome)
}
