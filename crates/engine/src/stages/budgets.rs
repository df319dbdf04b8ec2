//! What a call owes its budgets, and what becomes of one that they do not let through.

use reach_catalog::Tool;
use reach_core::{Call, Charge, Failure};
use reach_policy::quotas;

use crate::env::Env;
use crate::stages::stop::Stop;

/// The charges of `call` that do not wait for an approval.
/// What goes past a budget is charged only once it is approved, or one such call would hold up all others.
pub(crate) fn due_now(env: &Env, tool: &Tool, call: &Call) -> Result<Vec<Charge>, Failure> {
    let mut charges = quotas::charges(env.catalog(), tool, call)?;
    charges.retain(|charge| !call.exceeded_budgets.contains(&charge.budget));
    Ok(charges)
}

/// Why the charges of a call were not made.
pub(crate) enum Unpaid {
    /// This one does not fit.
    Unfit(Charge),
    Refused(Failure),
}

impl Unpaid {
    /// For a call that can wait for people.
    pub(crate) fn into_stop(self, env: &Env) -> Stop {
        match self {
            Self::Unfit(charge) if quotas::may_be_exceeded(env.catalog(), &charge) => Stop::Exceeds(charge.budget),
            other => other.into_failure(env).into(),
        }
    }

    pub(crate) fn into_failure(self, env: &Env) -> Failure {
        match self {
            Self::Unfit(charge) => quotas::over_budget(env.catalog(), &charge, env.now()),
            Self::Refused(failure) => failure,
        }
    }
}

impl<E: Into<Failure>> From<E> for Unpaid {
    fn from(error: E) -> Self {
        Self::Refused(error.into())
    }
}
