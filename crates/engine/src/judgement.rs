//! Gets a call its ruling, making the lookups that its rules ask for.

use jiff::Timestamp;
use reach_catalog::{Catalog, Tool};
use reach_core::{Arguments, Call, Code, Failure, Outcome, Permit};
use reach_policy::{Access, Demand, Facts, Ruling};
use serde_json::{Map, Value};
use tokio::time::Instant;

use crate::pipeline::Exit;
use crate::{Engine, intake};

/// A ruling that needs nothing more.
pub(crate) enum Judgement {
    Run(Permit),
    Hold(Demand),
    Deny(Failure),
    /// A lookup failed, so the call is denied for now.
    Undecided(Failure),
}

/// Rules on calls of one tool by one caller, and remembers its lookups in between.
pub(crate) struct Judge<'a> {
    catalog: &'a Catalog,
    access: Access<'a>,
    tool: &'a Tool,
    facts: Facts,
    /// Without an engine, only the lookups that were given are known.
    engine: Option<&'a Engine>,
}

impl<'a> Judge<'a> {
    pub(crate) fn live(engine: &'a Engine, catalog: &'a Catalog, access: Access<'a>, tool: &'a Tool) -> Self {
        Self { engine: Some(engine), ..Self::offline(catalog, access, tool, engine.clock.now(), Map::new()) }
    }

    pub(crate) fn offline(
        catalog: &'a Catalog,
        access: Access<'a>,
        tool: &'a Tool,
        now: Timestamp,
        lookups: Map<String, Value>,
    ) -> Self {
        Self { catalog, access, tool, facts: Facts { now, lookups }, engine: None }
    }

    /// Also notes in `call` the rule that decided.
    pub(crate) async fn judge(&mut self, call: &mut Call) -> Judgement {
        loop {
            let ruled = self.access.authorize(self.tool, call, &self.facts);
            call.rule = ruled.rule;
            let (name, arguments) = match ruled.ruling {
                Ruling::Run(permit) => return Judgement::Run(permit),
                Ruling::Hold(demand) => return Judgement::Hold(demand),
                Ruling::Deny(failure) => return Judgement::Deny(failure),
                Ruling::Needs(name, arguments) => (name, arguments),
            };
            match self.look_up(&name, arguments, call).await {
                Ok(data) => _ = self.facts.lookups.insert(name, data),
                Err(cause) => return Judgement::Undecided(undecided(&name, cause)),
            }
        }
    }

    /// A lookup is a call of its own in the audit log.
    async fn look_up(&self, name: &str, arguments: Arguments, call: &Call) -> Result<Value, Failure> {
        let tool = self.tool.safeguards.lookup(name).and_then(|lookup| self.catalog.tool(&lookup.tool));
        let (engine, tool) = self.engine.zip(tool).ok_or_else(|| Failure::new(Code::Internal, "", ""))?;
        let (started, mut read) = (Instant::now(), intake::lookup(call, tool, arguments, self.facts.now));
        let outcome = match self.permit(engine, tool, &mut read).await {
            Ok(permit) => engine.send(self.catalog, tool, &permit).await,
            Err(exit) => exit.into_outcome(),
        };
        engine.ledger.record_alone(&mut read, outcome, started).await;
        match read.outcome().cloned().unwrap_or_default() {
            Outcome { error: Some(failure), .. } => Err(failure),
            Outcome { data, .. } => Ok(data),
        }
    }

    async fn permit(&self, engine: &Engine, tool: &Tool, read: &mut Call) -> Result<Permit, Exit> {
        engine.check_pauses(tool, read).await?;
        intake::prepare(&self.catalog.settings, tool, read)?;
        Ok(self.access.authorize_lookup(tool, read).ok_or_else(|| intake::not_available(&tool.name, None))?)
    }
}

/// The lookup's own message is not passed on, since the caller may have no right to that tool.
fn undecided(name: &str, cause: Failure) -> Failure {
    if cause.code == Code::AccountNotConnected {
        return cause;
    }
    let message = format!("The call could not be checked, because the lookup `{name}` ended in {}.", cause.code);
    let suggestion = if cause.retryable {
        "Nothing was sent. Try again in a little while."
    } else {
        "Nothing was sent. Check that what the arguments name exists."
    };
    Failure { retryable: cause.retryable, ..Failure::new(Code::Forbidden, message, suggestion) }
}
