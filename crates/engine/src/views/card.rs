//! One call as the inbox shows it: what a person reads before deciding it, and what they may do with it.

use jiff::Timestamp;
use reach_catalog::{Caller, Catalog, Tool};
use reach_core::text::clip;
use reach_core::{ActionResult, Approval, Call, Decision, State, Verdict};
use reach_policy::grants::check_giver;
use reach_policy::{Standing, Tally, may_decide, may_withdraw};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::controls::pauses::Pauses;
use crate::views::result::Audience;

/// The most characters of a tool's description, and of an argument's.
const DESCRIPTION_LENGTH: usize = 1000;
const ARGUMENT_LENGTH: usize = 300;

/// One call in the inbox.
#[derive(Serialize)]
pub struct Card {
    /// How it stands.
    #[serde(flatten)]
    pub result: ActionResult,
    /// What was asked of people, if it no longer waits for their approval.
    pub past_approval: Option<Approval>,
    /// What they have said.
    pub decisions: Vec<Decision>,
    /// Who asks.
    pub caller: String,
    user: Option<String>,
    has_session: bool,
    received_at: Timestamp,
    /// What its tool does.
    pub description: String,
    /// For each argument that a model can give: its `title`, `description`, `type` and `enum`.
    parameters: Map<String, Value>,
    /// The plan that it is a step of.
    pub plan: Option<String>,
    step: Option<String>,
    /// Why it cannot be approved now, if an operator has paused it.
    pub paused: Option<String>,
    may: Rights,
}

/// What one person may do with a call now.
#[derive(Default, Serialize)]
struct Rights {
    /// Approve it, or settle it. That is what makes it their turn.
    decide: bool,
    reject: bool,
    withdraw: bool,
    correct: bool,
    /// For how many seconds they may grant calls like it.
    grant: Option<u64>,
}

pub(super) fn card_of(audience: Audience<'_>, pauses: &Pauses, call: Call) -> Card {
    let tool = audience.catalog.tool_of(&call);
    let is_held = call.state() == State::Held;
    let pause = tool.filter(|_| is_held).and_then(|tool| pauses.check(tool, &call).err());
    // Whoever could settle it has seen these, and must still see what was settled.
    let settled =
        (call.doubted_at().is_some() && audience.standing == Standing::Overseer).then(|| call.arguments.clone());
    Card {
        past_approval: if is_held { None } else { audience.approval_asked_for(&call) },
        decisions: call.decisions.clone(),
        caller: call.caller.clone(),
        user: call.context.user.clone(),
        has_session: call.context.session.is_some(),
        received_at: call.received_at,
        description: tool.map(|tool| clip(&tool.wording.description, DESCRIPTION_LENGTH)).unwrap_or_default(),
        parameters: tool.map(parameters_of).unwrap_or_default(),
        plan: call.step_of().map(|(plan, _)| plan.to_owned()),
        step: call.step_of().map(|(_, step)| step.to_owned()),
        paused: pause.map(|pause| pause.message.in_language(audience.language_for(&call))),
        may: audience.caller.map(|person| rights(audience.catalog, person, &call)).unwrap_or_default(),
        result: ActionResult { arguments: settled, ..audience.present(call) },
    }
}

/// Whether `call` waits for `person` now.
pub(super) fn has_turn(catalog: &Catalog, person: &Caller, call: &Call) -> bool {
    let tool = catalog.tool_of(call);
    match (call.state(), call.hold()) {
        (State::Held, Some(hold)) => {
            let is_next = Tally::of(catalog, &hold.steps, call, tool).turn_of(person).is_ok();
            is_next && may_decide(person, call, tool, Verdict::Approved).is_ok()
        }
        (State::InDoubt, _) => may_decide(person, call, tool, Verdict::TookEffect).is_ok(),
        _ => false,
    }
}

fn rights(catalog: &Catalog, person: &Caller, call: &Call) -> Rights {
    let decide = has_turn(catalog, person, call);
    let Some(hold) = call.hold().filter(|_| call.state() == State::Held) else {
        return Rights { decide, ..Rights::default() };
    };
    let tool = catalog.tool_of(call);
    let approval = Decision::new(Verdict::Approved, person.name.clone(), person.role_names(), call.received_at);
    let is_enough = tool.is_some_and(|tool| check_giver(catalog, tool, call, &hold.steps, &approval).is_ok());
    Rights {
        decide,
        reject: may_decide(person, call, tool, Verdict::Rejected).is_ok(),
        withdraw: may_withdraw(person, None, call, tool),
        correct: decide && call.plan.is_none() && call.step_of().is_none(),
        grant: catalog.settings.approving.longest_grant.filter(|_| decide && is_enough).map(|time| time.as_secs()),
    }
}

fn parameters_of(tool: &Tool) -> Map<String, Value> {
    let schema = tool.contract.offered();
    let described = |(name, own): (&String, &Value)| {
        let keyword = |word: &str| own.get(word).or_else(|| schema.target(own)?.get(word));
        let description = keyword("description").and_then(Value::as_str).map(|text| clip(text, ARGUMENT_LENGTH));
        let choices = keyword("enum").filter(|choices| reach_core::json::size_up_to(choices, 2048) <= 2048);
        (
            name.clone(),
            json!({ "title": keyword("title"), "description": description, "type": keyword("type"), "enum": choices }),
        )
    };
    schema.root["properties"].as_object().into_iter().flatten().map(described).collect()
}
