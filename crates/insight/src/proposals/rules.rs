//! A rule that lets the calls of a tool run which people have always approved.

use reach_catalog::{Level, Tool};
use reach_core::{AuditRecord, Language, Verdict};
use serde_json::{Map, Number, Value, json};

use super::arguments::{Kind, kind_of, properties};
use super::{Proposal, has_verdict, is_of};

/// The name of the rule.
const RULE: &str = "always-approved";

/// How many approved calls a rule must cover, and how many each of the choices in it.
const FEWEST_CALLS: usize = 10;
const FEWEST_OF_CHOICE: usize = 3;

/// The calls that waited only for their tool's level, by what people said.
struct Decided<'a> {
    approved: Vec<&'a Value>,
    rejected: Vec<&'a Value>,
}

/// A condition that no rejected call meets.
struct Candidate {
    when: String,
    covered: usize,
}

pub(super) fn propose(tool: &Tool, calls: &[AuditRecord], language: Language) -> Option<Proposal> {
    let is_proposed_already = tool.safeguards.rules.iter().any(|rule| rule.name == RULE);
    if tool.level != Level::RequireConfirm || is_proposed_already {
        return None;
    }
    let decided = Decided::among(tool, calls)?;
    let total = decided.approved.len() + decided.rejected.len();
    let Candidate { when, covered } = decided.best_candidate(tool)?;
    let (name, rejected) = (&tool.name, decided.rejected.len());
    let evidence = language.pick(
        format!("This would have run {covered} of the last {total} that people decided, and none of the {rejected} that were rejected."),
        format!("最近由人工决定的 {total} 次调用中，它会直接放行 {covered} 次；被拒绝的 {rejected} 次一次也不会放行。"),
    );
    Some(Proposal {
        name: format!("rule:{name}"),
        tool: name.clone(),
        loosens: true,
        title: language.pick(
            format!("Let {name} run where people always approve it"),
            format!("让 {name} 在总是获批的情形下直接执行"),
        ),
        evidence,
        change: Map::from_iter([("rules".to_owned(), json!([{ "name": RULE, "when": when, "allow": true }]))]),
    })
}

impl<'a> Decided<'a> {
    /// Nothing, if a rejected call's arguments are gone, since a rule might then cover it unseen.
    fn among(tool: &Tool, calls: &'a [AuditRecord]) -> Option<Self> {
        let mut decided = Self { approved: Vec::new(), rejected: Vec::new() };
        // An `allow` does not lift what a rule, an origin or a risky repeat demands.
        let was_for_level = |call: &&AuditRecord| call.held && call.rule.is_none() && call.repeat_of.is_none();
        for call in calls.iter().filter(|call| is_of(tool, call)).filter(was_for_level) {
            if has_verdict(call, Verdict::Rejected) {
                decided.rejected.push(call.incomplete.is_none().then_some(&call.arguments)?);
            } else if has_verdict(call, Verdict::Approved) && call.attempts.is_some() && call.incomplete.is_none() {
                decided.approved.push(&call.arguments);
            }
        }
        Some(decided)
    }

    /// A bound on an amount is best, since it also keeps out what has not come yet. No condition at all comes last.
    fn best_candidate(&self, tool: &Tool) -> Option<Candidate> {
        // The record masks a sensitive value, so nothing is known of a rejected call's.
        let usable =
            || properties(tool).filter(|(name, _)| is_plain_name(name) && !tool.safeguards.sensitive.cover(name));
        let amounts = usable().filter(|(name, schema)| kind_of(name, schema) != Some(Kind::Id));
        let bounds = amounts.filter_map(|(name, _)| self.bound_on(name));
        let choices = usable().filter_map(|(name, schema)| self.choices_of(name, schema["enum"].as_array()?));
        let always =
            self.rejected.is_empty().then(|| Candidate { when: "true".to_owned(), covered: self.approved.len() });
        let is_worth_it =
            |candidate: &Candidate| candidate.covered >= FEWEST_CALLS.max(self.approved.len().div_ceil(2));
        let by_cover = |candidate: &Candidate| candidate.covered;
        let best_bound = bounds.filter(is_worth_it).max_by_key(by_cover);
        best_bound.or_else(|| choices.filter(is_worth_it).max_by_key(by_cover)).or_else(|| always.filter(is_worth_it))
    }

    /// From nothing up to the largest approved value of the argument `name` that is below every rejected one.
    fn bound_on(&self, name: &str) -> Option<Candidate> {
        let amount = |arguments: &&'a Value| {
            let number = arguments[name].as_number()?;
            Some((number.as_f64().filter(|amount| (0.0..1e15).contains(amount))?, number))
        };
        let least_rejected =
            self.rejected.iter().filter_map(amount).map(|(amount, _)| amount).fold(f64::INFINITY, f64::min);
        let below: Vec<(f64, &Number)> =
            self.approved.iter().filter_map(amount).filter(|(amount, _)| *amount < least_rejected).collect();
        let (_, bound) = below.iter().max_by(|one, other| one.0.total_cmp(&other.0))?;
        Some(Candidate {
            when: format!("has(args.{name}) && args.{name} >= 0 && args.{name} <= {bound}"),
            covered: below.len(),
        })
    }

    /// Those of the `choices` for the argument `name` that were often approved, and never rejected.
    fn choices_of(&self, name: &str, choices: &[Value]) -> Option<Candidate> {
        let count =
            |calls: &[&Value], choice: &Value| calls.iter().filter(|arguments| arguments[name] == *choice).count();
        let is_safe =
            |choice: &&Value| count(&self.approved, choice) >= FEWEST_OF_CHOICE && count(&self.rejected, choice) == 0;
        let safe: Vec<&Value> = choices.iter().filter(|choice| choice.is_string()).filter(is_safe).collect();
        let covered = safe.iter().map(|choice| count(&self.approved, choice)).sum();
        (covered > 0)
            .then(|| Candidate { when: format!("has(args.{name}) && args.{name} in {}", json!(safe)), covered })
    }
}

/// Whether an expression can write `args.name`.
fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
