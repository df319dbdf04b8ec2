//! What a plan does next. Nothing here does I/O.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use reach_catalog::{Caller, Catalog};
use reach_core::plan::{FROM, Run, Turn, references};
use reach_core::{ActionRequest, Advice, Call, Code, Context, Failure, Message, Parent, Provenance, json, names};
use reach_policy::origins;
use serde_json::Value;

use crate::plans::references::{Resolver, is_input};
use crate::stages::open;

/// Turns a plan's steps into calls.
pub(crate) struct Composer<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) caller: &'a Caller,
    /// The plan's own call. Its steps are given apart.
    pub(crate) plan: &'a Call,
    pub(crate) now: Timestamp,
}

/// The call for one turn of a plan.
pub(crate) struct Composed {
    /// Its index among the run's turns.
    pub(crate) index: usize,
    pub(crate) call: Call,
    /// Why it is not to be made, if so.
    pub(crate) refusal: Option<Failure>,
}

/// For each step, the steps that it waits for. Finding them walks all arguments, so it is done once.
pub(super) fn needs(run: &Run) -> Vec<BTreeSet<usize>> {
    let positions: HashMap<&str, usize> =
        run.steps.iter().enumerate().map(|(index, step)| (step.id.as_str(), index)).collect();
    run.steps.iter().map(|step| step.needs().filter_map(|id| positions.get(id).copied()).collect()).collect()
}

impl Composer<'_> {
    /// The next turn that can be taken. Without room, that is only a step which is skipped.
    pub(super) fn next(&self, run: &Run, needs: &[BTreeSet<usize>], has_room: bool) -> Option<Composed> {
        for index in (0..run.steps.len()).filter(|index| run.turns[*index].is_none()) {
            if let Some(why) = why_skipped(run, &needs[index]) {
                let step = &run.steps[index];
                let skipped = Failure::new(Code::Skipped, Message::StepSkipped.then(why), Advice::NothingSent);
                let call = self.open(&step.id, &step.tool, Value::Null, None);
                return Some(Composed { index, call, refusal: Some(skipped) });
            }
            let is_ready = needs[index].iter().all(|need| run.turns[*need].as_ref().is_some_and(Turn::has_succeeded));
            if is_ready && has_room {
                return Some(self.compose_step(run, index));
            }
        }
        let has_failed = !run.has_open_calls() && !run.is_complete();
        if has_failed && has_room { self.next_undo(run) } else { None }
    }

    /// The steps that are yet to be made, and whose arguments need no other step's result.
    pub(crate) fn foreseen(&self, run: &Run) -> Vec<Composed> {
        let is_known = |index: &usize| {
            let references = references(&run.steps[*index].arguments);
            references.iter().all(|reference| is_input(self.plan, &json::plain(&reference[FROM])))
        };
        let unmade = (0..run.steps.len()).filter(|index| run.turns[*index].is_none());
        unmade.filter(is_known).map(|index| self.compose_step(run, index)).collect()
    }

    /// The undo of the latest write that has one and has not been undone.
    fn next_undo(&self, run: &Run) -> Option<Composed> {
        for &index in run.ended.iter().rev() {
            let step = &run.steps[index];
            let (Some(undo), Some(turn)) = (&step.undo, &run.turns[index]) else { continue };
            // A write that the plan has only repeated is another call's, and not the plan's to take back.
            let is_own_write = turn.has_succeeded() && turn.call.write && !turn.replayed;
            if is_own_write && run.undo_turns()[index].is_none() {
                // Without a key of its own, it could be taken for the repeat of an earlier undoing.
                let key = format!("undo {} {index}", self.plan.id);
                let (call, refusal) = self.compose(run, &step.id, &undo.tool, &undo.arguments, Some(key));
                return Some(Composed { index: run.steps.len() + index, call, refusal });
            }
        }
        None
    }

    fn compose_step(&self, run: &Run, index: usize) -> Composed {
        let step = &run.steps[index];
        let key = step.idempotency_key.clone().or_else(|| self.key_for(index));
        let (mut call, refusal) = self.compose(run, &step.id, &step.tool, &step.arguments, key);
        call.claim.siblings = self.siblings(run, &step.tool);
        Composed { index, call, refusal }
    }

    /// The plan's writes so far that a step of `tool` could not know for its own by their parent.
    fn siblings(&self, run: &Run, tool: &str) -> Vec<String> {
        let is_saved_plan = self.catalog.tool(tool).is_some_and(|tool| tool.link.plan().is_some());
        let is_direct_step = |call: &Call| call.step_of().is_some_and(|(plan, _)| plan == self.plan.id);
        let calls = run.calls().flat_map(Call::with_steps);
        let writes = calls.filter(|call| call.write && (is_saved_plan || !is_direct_step(call)));
        writes.map(|call| call.id.clone()).chain(self.plan.claim.siblings.iter().cloned()).collect()
    }

    /// The key of the step at `index`. If the plan's call is meant even though it equals an earlier one, so is each of its writes.
    fn key_for(&self, index: usize) -> Option<String> {
        let plan_key = match &self.plan.claim.key {
            Some(key) => key,
            None if !self.plan.claim.holds_derived => &self.plan.id,
            None => return None,
        };
        Some(format!("step {plan_key} {index}"))
    }

    /// The call, and why it cannot be made if a reference leads nowhere.
    fn compose(
        &self,
        run: &Run,
        id: &str,
        tool: &str,
        arguments: &Value,
        key: Option<String>,
    ) -> (Call, Option<Failure>) {
        let mut resolver = Resolver::new(self.catalog, self.caller, self.plan, run);
        match resolver.resolve(arguments) {
            Ok(resolved) => {
                let mut call = self.open(id, tool, resolved.unwrap_or_default(), key);
                resolver.pass_on_sensitive(&mut call);
                call.origins = self.written_by_operator(tool, arguments);
                (call, None)
            }
            Err(failure) => (self.open(id, tool, arguments.clone(), None), Some(failure)),
        }
    }

    /// The origins of the values that stand in a saved plan itself, and so are no model's choice.
    fn written_by_operator(&self, tool: &str, arguments: &Value) -> Vec<Provenance> {
        match self.catalog.tool(tool) {
            Some(tool) if self.plan.tool != names::RUN_PLAN && tool.safeguards.origins.are_demanded() => {
                origins::of_saved_step(tool, without_references(arguments))
            }
            _ => Vec::new(),
        }
    }

    fn open(&self, id: &str, tool: &str, arguments: Value, idempotency_key: Option<String>) -> Call {
        // The user's words go along only where relevance is still to be checked: which member of a group the caller
        // has chosen shows only now.
        let is_callers_group = self.plan.tool == names::RUN_PLAN && self.catalog.tool(tool).is_none();
        let context = Context {
            trace_id: Some(self.plan.trace_id.clone()),
            parent_span: Some(self.catalog.settings.observing.span_for(self.plan)),
            decision: if is_callers_group { self.plan.context.decision.clone() } else { None },
            callback: None,
            ..self.plan.context.clone()
        };
        let request = ActionRequest {
            tool: tool.to_owned(),
            arguments,
            idempotency_key,
            context: Some(context),
            background: Some(false),
            ..ActionRequest::default()
        };
        Call {
            parent: Some(Parent::Plan { id: self.plan.id.clone(), step: id.to_owned() }),
            // Until the step is vetted, a group counts as a write.
            write: self.catalog.tool(tool).is_none_or(|tool| tool.write),
            ..open::open(self.catalog, self.caller, request, self.now)
        }
    }
}

fn without_references(arguments: &Value) -> Value {
    match arguments {
        Value::Object(members) if members.contains_key(FROM) => Value::Null,
        Value::Object(members) => {
            members.iter().map(|(name, member)| (name.clone(), without_references(member))).collect()
        }
        Value::Array(items) => items.iter().map(without_references).collect(),
        scalar => scalar.clone(),
    }
}

/// Why a step with these `needs` will never run, if so.
fn why_skipped(run: &Run, needs: &BTreeSet<usize>) -> Option<Message> {
    let is_unmet = |need: &&usize| run.turns[**need].as_ref().is_some_and(|turn| !turn.is_open() && !turn.is_whole());
    match needs.iter().find(is_unmet) {
        Some(need) => Some(Message::StepIncomplete { step: run.steps[*need].id.clone() }),
        None => run.stop.as_ref().map(|stop| Message::clone(&stop.message)),
    }
}

/// Gives `again` the `standing` writes of its failed `first` run, with the reads that they built on.
/// Made anew, such a read might give another value, and its write would no longer look like a repeat.
pub(crate) fn keep(first: &Run, standing: &[usize], again: &mut Run) {
    let needs = needs(first);
    // A step is sound if it and all that it built on can be taken over.
    let mut sound = BTreeSet::new();
    for &index in &first.ended {
        let is_good = |turn: &Turn| turn.is_whole() && (!turn.call.write || standing.contains(&index));
        if first.turns[index].as_ref().is_some_and(is_good) && needs[index].is_subset(&sound) {
            sound.insert(index);
        }
    }
    let mut kept: BTreeSet<usize> = standing.iter().copied().filter(|index| sound.contains(index)).collect();
    for index in first.ended.iter().rev() {
        if kept.contains(index) {
            kept.extend(&needs[*index]);
        }
    }
    for &index in first.ended.iter().filter(|index| kept.contains(index)) {
        again.turns[index] = first.turns[index].clone().map(|turn| Turn { replayed: true, ..turn });
        again.ended.push(index);
    }
}
