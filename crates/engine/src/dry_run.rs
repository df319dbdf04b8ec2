//! What would become of a call, without sending or holding it.

use jiff::Timestamp;
use reach_catalog::{Caller, Catalog};
use reach_core::{ActionRequest, Bilingual, Call, Code, Failure, Provenance, Question, Repair, Step, WordedFailure};
use reach_policy::{Access, Evidence};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::controls::cache::Controls;
use crate::controls::rollouts::Rollouts;
use crate::env::Env;
use crate::stages::arguments::language;
use crate::stages::authorize::{Authorized, Judge};
use crate::stages::open::open;
use crate::stages::past::GivenPast;
use crate::stages::purpose::Purpose;
use crate::stages::stop::Refusal;
use crate::stages::vet::{Vetted, vet, vet_without_io};

/// The result of a dry run.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Rehearsal {
    /// What would become of the call.
    #[schemars(extend("enum" = ["run", "hold", "deny", "needs_input"]))]
    pub decision: &'static str,
    /// The rule that decided, unless roles or the tool's level did.
    pub rule: Option<String>,
    /// The id of the grant under which it would run, if it would otherwise be held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<String>,
    /// Why it would not be sent.
    pub error: Option<WordedFailure>,
    /// Where the values came from that need an origin, the suspect ones first.
    pub origins: Vec<Provenance>,
    /// What an approver would read.
    pub summary: Option<String>,
    /// The same for a reader of either language.
    #[serde(skip)]
    pub summaries: Option<Bilingual>,
    /// Who would have to agree.
    pub steps: Vec<Step>,
    /// The arguments, as final as they became.
    pub arguments: Value,
    /// How they were repaired.
    pub repairs: Vec<Repair>,
    /// What is still needed.
    pub questions: Vec<Question>,
    /// What would be sent, with credentials masked.
    pub request: Value,
    /// A check could not be made now, as when a lookup failed.
    #[serde(skip)]
    pub is_undecided: bool,
    /// What `error` was worded from, for a reader of another language than the call's.
    #[serde(skip)]
    pub failure: Option<Failure>,
}

/// A dry run of `request` as `caller`. Its lookups are really made.
pub(crate) async fn rehearse(env: &Env, caller: &Caller, request: ActionRequest) -> Rehearsal {
    let mut call = open(env.catalog(), caller, request, env.now());
    let context = call.context.clone();
    let stages = async {
        let access = Access::new(env.catalog(), caller, &context)?;
        let vetted = vet(env, Purpose::DryRun, access, &mut call).await?;
        Ok(rule_on(env.catalog(), vetted, Judge::new(env, vetted), &mut call).await)
    };
    let rehearsed = stages.await;
    rehearsed.unwrap_or_else(|refusal| refused(env.catalog(), &call, refusal))
}

/// A dry run at the time `now` without any I/O, in which only the given `lookups` and `past` are known.
pub async fn rehearse_offline(
    catalog: &Catalog,
    caller: &Caller,
    request: ActionRequest,
    now: Timestamp,
    lookups: Map<String, Value>,
    past: &GivenPast,
    rollouts: &Rollouts,
) -> Rehearsal {
    let mut call = open(catalog, caller, request, now);
    let context = call.context.clone();
    let stages = async {
        let access = Access::new(catalog, caller, &context)?;
        let vetted = vet_without_io(Purpose::OfflineDryRun, access, &Controls::only(rollouts.clone()), &mut call)?;
        Ok(rule_on(catalog, vetted, Judge::offline(vetted, Evidence { lookups, ..Evidence::at(now) }, past), &mut call)
            .await)
    };
    let rehearsed = stages.await;
    rehearsed.unwrap_or_else(|refusal| refused(catalog, &call, refusal))
}

async fn rule_on(catalog: &Catalog, vetted: Vetted<'_>, mut judge: Judge<'_>, call: &mut Call) -> Rehearsal {
    let request = vetted.tool().preview(call, &vetted.access().principal(vetted.tool()));
    let rehearsal = match judge.authorize(call).await {
        Ok(Authorized::Run(_)) => decided(call, "run"),
        Ok(Authorized::Hold(demand)) => {
            let summary = demand.account.summary.in_language(language(&catalog.settings, call)).to_owned();
            Rehearsal {
                summary: Some(summary),
                summaries: Some(demand.account.summary),
                steps: demand.steps,
                ..decided(call, "hold")
            }
        }
        Err(refusal) => refused(catalog, call, refusal),
    };
    Rehearsal { request, ..rehearsal }
}

fn refused(catalog: &Catalog, call: &Call, Refusal { failure, is_final }: Refusal) -> Rehearsal {
    let decision = if failure.code == Code::InvalidArguments { "needs_input" } else { "deny" };
    // The `url` is left out, since whoever has it can connect an account for the user.
    let error = WordedFailure { url: None, ..failure.worded(language(&catalog.settings, call)) };
    Rehearsal {
        error: Some(error),
        questions: failure.questions.to_vec(),
        failure: Some(Failure { url: None, ..failure }),
        is_undecided: !is_final,
        ..decided(call, decision)
    }
}

fn decided(call: &Call, decision: &'static str) -> Rehearsal {
    Rehearsal {
        decision,
        rule: call.rule.clone(),
        grant: call.decisions.iter().find_map(|decision| decision.grant.clone()),
        origins: call.origins.clone(),
        arguments: call.arguments.clone(),
        repairs: call.repairs.clone(),
        ..Rehearsal::default()
    }
}
