//! What may become of a call whose arguments are final.
//!
//! Every rule applies, whatever their order: a denial beats a demand for approval, which beats an
//! allowance, which beats the tool's level.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use reach_catalog::{Chain, Effect, Expression, Level, Rule, Scope, Tool};
use reach_core::text::clip;
use reach_core::{Arguments, Call, Code, Context, Failure, Permit, Step};
use serde_json::{Map, Value, json};

use crate::{Access, Tally};

/// What a ruling depends on, besides the call.
#[derive(Debug)]
pub struct Facts {
    /// The present.
    pub now: Timestamp,
    /// The results of the lookups that have been made.
    pub lookups: Map<String, Value>,
}

/// A ruling, and the rule behind it.
#[derive(Debug)]
pub struct Ruled {
    /// What may become of the call.
    pub ruling: Ruling,
    /// The rule that decided, unless the tool's level did.
    pub rule: Option<String>,
}

/// What may become of a call.
#[derive(Debug)]
pub enum Ruling {
    /// It may be sent.
    Run(Permit),
    /// It must wait for people.
    Hold(Demand),
    /// It may not be sent.
    Deny(Failure),
    /// That cannot be said before the lookup of this name has been made, with these arguments.
    Needs(String, Arguments),
}

/// The approval that a call needs.
#[derive(Debug)]
pub struct Demand {
    /// Who wants to do what, in a sentence.
    pub summary: String,
    /// Who must agree, in order.
    pub steps: Vec<Step>,
    /// How long they have, if not as long as usual.
    pub expiry: Option<Duration>,
    /// Whether the user's own answer, passed on by the caller, is enough.
    pub by_user: bool,
}

impl Access<'_> {
    /// Rules on a call, when it arrives and again at each approval.
    pub fn authorize(&self, tool: &Tool, call: &Call, facts: &Facts) -> Ruled {
        let safeguards = &tool.safeguards;
        let scope = (!safeguards.rules.is_empty() || safeguards.summary.is_some())
            .then(|| self.scope(tool, call, facts, &Value::Null));
        match self.weigh(tool, call, facts, scope.as_ref()) {
            Ok(ruled) => ruled,
            Err(ruled) => *ruled,
        }
    }

    /// Permits a read that an operator has declared as a lookup, whether or not the caller may use that tool.
    pub fn authorize_lookup(&self, tool: &Tool, read: &Call) -> Option<Permit> {
        (tool.level == Level::Read && !tool.write && read.lookup_for.is_some()).then(|| self.permit(tool, read))
    }

    /// Permits a shadow of a read that was permitted. The protocol itself must say that it changes nothing.
    pub fn authorize_shadow(&self, version: &Tool, shadow: &Call) -> Option<Permit> {
        (version.level == Level::Read && !version.write && version.is_safe && !version.link.answers_later())
            .then(|| self.permit(version, shadow))
    }

    /// Permits asking what has become of a call that was permitted and sent before.
    pub fn authorize_sequel(&self, tool: &Tool, call: &Call) -> Option<Permit> {
        (call.reply_token.is_some() && !call.is_queued && call.state() != reach_core::State::Held)
            .then(|| self.permit(tool, call))
    }

    fn weigh(&self, tool: &Tool, call: &Call, facts: &Facts, scope: Option<&Scope>) -> Result<Ruled, Box<Ruled>> {
        if !self.may_call(tool) {
            return Err(denial(None, "The caller may not use this tool.".to_owned()));
        }
        let matched = scope.map(|scope| matching_rules(tool, facts, scope)).transpose()?.unwrap_or_default();
        let allowance = matched.iter().find(|rule| matches!(rule.effect, Effect::Allow));
        let demands: Vec<(&&Rule, &Chain)> = matched
            .iter()
            .filter_map(|rule| if let Effect::Approve(chain) = &rule.effect { Some((rule, chain)) } else { None })
            .collect();
        let needs_confirming = tool.level == Level::RequireConfirm && allowance.is_none();
        let rule = demands.first().map(|(rule, _)| *rule).or(allowance).map(|rule| rule.name.clone());
        let rule = call.hold.as_ref().and(call.rule.clone()).filter(|_| demands.is_empty()).or(rule);
        if demands.is_empty() && !needs_confirming && !call.is_risky_repeat && call.hold.is_none() {
            return Ok(Ruled { ruling: Ruling::Run(self.permit(tool, call)), rule });
        }

        let chains: Vec<&Chain> = tool
            .safeguards
            .chain
            .iter()
            .filter(|_| needs_confirming)
            .chain(demands.iter().map(|(_, chain)| *chain))
            .collect();
        // What was demanded when the call was held stays demanded, or waiting for a rule to stop matching would get round it.
        let steps =
            merged(call.hold.iter().map(|hold| &hold.steps).chain(chains.iter().map(|chain| &chain.steps)).collect());
        let by_user = chains.is_empty()
            && !call.is_risky_repeat
            && call.hold.as_ref().is_none_or(|hold| hold.confirm_token.is_some())
            && tool.safeguards.user_confirms
            && self.caller.may_relay_confirmation;
        if Tally::of(self.catalog, &steps, call, Some(tool)).is_complete(by_user) {
            return Ok(Ruled { ruling: Ruling::Run(self.permit(tool, call)), rule });
        }
        let expiry = chains.iter().filter_map(|chain| chain.expiry).min();
        let warning = call
            .repeat_of
            .as_ref()
            .map(|first| format!("This repeats call {first}, which may have taken effect already. "));
        let summary = warning.unwrap_or_default() + &summary(tool, call, facts, scope)?;
        Ok(Ruled { ruling: Ruling::Hold(Demand { summary, steps, expiry, by_user }), rule })
    }

    #[expect(clippy::disallowed_methods, reason = "this is where a call is permitted")]
    fn permit(&self, tool: &Tool, call: &Call) -> Permit {
        let roles = Some(self.active_roles().map(|role| role.name.clone()).collect());
        let context = Context {
            trace_id: Some(call.trace_id.clone()),
            parent_span: Some(self.catalog.settings.observing.span_for(call)),
            roles,
            decision: None,
            callback: None,
            ..call.context.clone()
        };
        Permit::grant(
            call.id.clone(),
            self.principal(tool),
            call.arguments.as_object().cloned().unwrap_or_default(),
            context,
        )
    }

    /// The values of the variables for `call`, with the `result` of its `verify` read if there is one.
    /// The time is the project's own, since a caller could choose a zone in which it is office hours.
    pub fn scope(&self, tool: &Tool, call: &Call, facts: &Facts, result: &Value) -> Scope {
        let time = self.catalog.settings.zone.as_ref().unwrap_or(&TimeZone::UTC).to_datetime(facts.now);
        let mut user = json!({ "attributes": call.context.attributes.clone().unwrap_or_default() });
        call.context.user.iter().for_each(|id| user["id"] = json!(id));
        Scope::new(&json!({
            "args": call.arguments,
            "caller": { "name": self.caller.name, "roles": self.caller.role_names() },
            "user": user,
            "tool": tool.name,
            "time": { "date": time.date().to_string(), "weekday": time.weekday().to_monday_one_offset(), "hour": time.hour(), "minute": time.minute() },
            "lookups": facts.lookups,
            "call": { "id": call.id },
            "result": result,
        }))
    }
}

/// The rules whose condition holds. Those that need no further lookup are tried first, so that a denied call causes no read.
fn matching_rules<'a>(tool: &'a Tool, facts: &Facts, scope: &Scope) -> Result<Vec<&'a Rule>, Box<Ruled>> {
    let (mut matched, mut wanted) = (Vec::new(), None);
    for rule in &tool.safeguards.rules {
        if let Some(name) = missing_lookup(rule.expressions(), facts) {
            wanted = wanted.or(Some((name, rule)));
            continue;
        }
        match (rule.when.evaluate(scope), &rule.effect) {
            (Ok(Value::Bool(false)), _) => {}
            (Ok(Value::Bool(true)), Effect::Deny(message)) => return Err(denial(Some(rule), message.say(scope))),
            (Ok(Value::Bool(true)), _) => matched.push(rule.as_ref()),
            (other, _) => {
                let why = other.err().unwrap_or_else(|| "it is neither true nor false".to_owned());
                return Err(denial(Some(rule), format!("The rule {} could not be checked: {why}.", rule.name)));
            }
        }
    }
    wanted.map_or(Ok(matched), |(name, rule)| Err(need(name, Some(rule), tool, scope)))
}

/// Steps that meet every chain: the longest one, and what the others ask beyond it. Whoever
/// fills a named step is an approver too, so "any approver" adds nothing to one.
fn merged(mut chains: Vec<&Vec<Step>>) -> Vec<Step> {
    chains.sort_by_key(|steps| std::cmp::Reverse(steps.len()));
    let mut merged: Vec<Step> = Vec::new();
    for steps in chains {
        let mut unmatched: Vec<usize> = (0..merged.len()).collect();
        for step in steps.iter().filter(|step| step.role.is_some()) {
            match unmatched.iter().position(|at| merged[*at].role == step.role).map(|found| unmatched.remove(found)) {
                Some(at) => merged[at].quorum = merged[at].quorum.max(step.quorum),
                None => merged.push(step.clone()),
            }
        }
    }
    if merged.is_empty() { vec![Step::ANY_APPROVER] } else { merged }
}

fn summary(tool: &Tool, call: &Call, facts: &Facts, scope: Option<&Scope>) -> Result<String, Box<Ruled>> {
    let Some((template, scope)) = tool.safeguards.summary.as_ref().zip(scope) else {
        let for_user = call.context.user.as_ref().map(|user| format!(" for {}", clip(user, 200))).unwrap_or_default();
        return Ok(format!("{} wants to run {}{for_user}.", call.caller, tool.name));
    };
    missing_lookup(template.expressions(), facts)
        .map_or_else(|| Ok(template.say(scope)), |name| Err(need(name, None, tool, scope)))
}

fn missing_lookup<'a>(expressions: impl Iterator<Item = &'a Expression>, facts: &Facts) -> Option<&'a str> {
    expressions.flat_map(|expression| expression.members_of("lookups")).find(|name| !facts.lookups.contains_key(*name))
}

fn need(name: &str, rule: Option<&Rule>, tool: &Tool, scope: &Scope) -> Box<Ruled> {
    match tool.safeguards.lookup(name).map_or(Ok(Arguments::new()), |lookup| lookup.arguments_in(scope)) {
        Ok(arguments) => Box::new(Ruled {
            ruling: Ruling::Needs(name.to_owned(), arguments),
            rule: rule.map(|rule| rule.name.clone()),
        }),
        Err(why) => denial(rule, format!("The lookup `{name}` could not be made: {why}.")),
    }
}

fn denial(rule: Option<&Rule>, message: String) -> Box<Ruled> {
    let failure = Failure::new(
        Code::Forbidden,
        message,
        "Nothing was sent. Tell the user why; the same call would be denied again.",
    );
    Box::new(Ruled { ruling: Ruling::Deny(failure), rule: rule.map(|rule| rule.name.clone()) })
}
