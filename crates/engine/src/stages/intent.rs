//! The stage that stores a call before anything is sent.

use reach_core::text::unguessable;
use reach_core::{Call, Event, Hold, Opened, later};
use reach_policy::Demand;

use crate::env::Env;
use crate::outbox::{callbacks, notices, reminders};
use crate::repeats::fingerprint::{is_twin_step, mean_it};
use crate::stages::budgets::{self, Unpaid};
use crate::stages::stop::Stop;
use crate::stages::vet::Vetted;
use reach_notices::Occasion;

/// Stores `call` with its `first_move`, claims its key and charges its budgets, all in one commit.
pub(crate) async fn record_intent(env: &Env, call: &mut Call, first_move: Event) -> Result<(), Stop> {
    if let Some(tool) = env.catalog().tool_of(call) {
        call.charges = budgets::due_now(env, tool, call)?;
    }
    // Only a call that its own process starts at once cannot be sent by anybody else.
    let may_go_on_alone = !matches!(first_move, Event::Start) || call.plan.is_some();
    callbacks::add_for_new(env, call).await?;
    let mut opened = env.ledger.open(call, first_move.clone()).await;
    // Two equal steps of one plan may begin at the same moment.
    if matches!(&opened, Ok(Opened::Taken(first)) if is_twin_step(env.catalog(), first, call)) {
        mean_it(call);
        opened = env.ledger.open(call, first_move).await;
    }
    match opened {
        Ok(Opened::New) => Ok(()),
        Ok(Opened::Taken(first)) => Err(Stop::repeats(*first)),
        Ok(Opened::OverBudget(unfit)) => Err(Unpaid::Unfit(unfit).into_stop(env)),
        Err(unopened) if unopened.may_be_stored && may_go_on_alone => Err(Stop::MayBeStored),
        Err(unopened) => Err(unopened.error.into()),
    }
}

/// Stores `call` as held, and tells the approvers.
pub(crate) async fn hold(env: &Env, vetted: Vetted<'_>, demand: Demand, call: &mut Call) -> Result<(), Stop> {
    let tool = vetted.tool();
    let principal = vetted.access().principal(tool);
    // Nobody should be asked about a call that could not be sent anyway.
    tool.link.ready(&principal, &env.services(tool)).await?;
    let approving = &env.settings().approving;
    let bound = Hold {
        request: tool.preview(call, &principal),
        expires_at: later(call.received_at, demand.expiry().unwrap_or(approving.expiry)),
        confirm_token: demand.by_user.then(unguessable),
        ..Hold::default()
    };
    let hold = demand.into_hold(bound, &approving.urging);
    notices::announce(env, call, &hold, Occasion::Request).await?;
    reminders::set(env, call, &hold).await?;
    record_intent(env, call, Event::Hold(Box::new(hold))).await
}
