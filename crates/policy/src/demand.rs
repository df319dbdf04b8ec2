//! The approval that a call needs, where several chains may each ask for their own.

use std::time::Duration;

use reach_catalog::{Chain, Urging};
use reach_core::{Bilingual, Escalation, Hold, Step};

/// The approval that a call needs.
#[derive(Debug)]
pub struct Demand {
    /// What people are told of the call.
    pub account: Account,
    /// Who must agree, in order.
    pub steps: Vec<Step>,
    /// Who may stand in for them, now or later.
    pub escalations: Vec<Escalation>,
    /// The chains that ask for those steps today.
    pub chains: Vec<Chain>,
    /// The rules that name those chains.
    pub rules: Vec<String>,
    /// Whether the user's own answer, passed on by the caller, is enough.
    pub by_user: bool,
}

/// What people are told of a call.
#[derive(Debug)]
pub struct Account {
    /// What will be done to what, in a sentence or two.
    pub summary: Bilingual,
    /// The same without sensitive values.
    pub discreet_summary: Bilingual,
    /// A digest of the looked-up facts in it, if it has any.
    pub facts: Option<String>,
}

impl Demand {
    /// How long people have, if not as long as usual.
    pub fn expiry(&self) -> Option<Duration> {
        self.chains.iter().filter_map(|chain| chain.expiry).min()
    }

    /// Whether it has other looked-up facts than `hold`, which is what people have been shown.
    pub fn has_other_facts_than(&self, hold: &Hold) -> bool {
        match (&self.account.facts, &hold.facts) {
            (None, _) => false,
            (Some(now), Some(shown)) => now != shown,
            // Format 1 has no digest.
            (Some(_), None) => self.account.summary.english != hold.summary,
        }
    }

    /// `earlier`, with all that this demand says.
    pub fn into_hold(self, earlier: Hold, usual: &Urging) -> Hold {
        let mut chains = earlier.chains;
        chains.extend(self.chains.iter().filter_map(|chain| chain.name.clone()));
        chains.sort();
        chains.dedup();
        Hold {
            remind_every: self.chains.iter().filter_map(|chain| chain.urging.remind).min().or(usual.remind),
            summary: self.account.summary.english,
            chinese_summary: Some(self.account.summary.chinese),
            discreet_summary: Some(self.account.discreet_summary),
            facts: self.account.facts,
            steps: self.steps,
            chains,
            escalations: self.escalations,
            ..earlier
        }
    }
}

/// Who stands in for each of the `steps`. Somebody does only if every one of the `chains` that asks for that role says so.
/// An `earlier` escalation stays in force unless one of them now says otherwise.
pub(crate) fn escalations(
    steps: &[Step],
    chains: &[&Chain],
    earlier: &[Escalation],
    usual: &Urging,
) -> Vec<Escalation> {
    let of_step = |step: &Step| {
        let known = earlier.iter().find(|known| known.from == step.role);
        let asking = chains.iter().filter(|chain| chain.steps.iter().any(|own| own.role == step.role));
        let mut wishes = asking.map(|chain| chain.urging.escalate.as_ref().or(usual.escalate.as_ref()));
        let wish = match wishes.next() {
            Some(wish) => wish,
            None if step.role.is_none() => usual.escalate.as_ref(),
            None => return known.cloned(),
        };
        let (after, to) = wish.filter(|_| wishes.all(|other| other == wish))?.clone();
        let is_in_force = known.is_some_and(|known| known.is_in_force && known.to == to);
        Some(Escalation { from: step.role.clone(), to, after, is_in_force })
    };
    let is_first_of_role = |(place, step): &(usize, &Step)| steps[..*place].iter().all(|other| other.role != step.role);
    steps.iter().enumerate().filter(is_first_of_role).filter_map(|(_, step)| of_step(step)).collect()
}

/// Steps that meet every chain: the longest one, and what the others ask beyond it. Whoever
/// fills a named step is an approver too, so "any approver" adds nothing to one.
pub(crate) fn merged(mut chains: Vec<&Vec<Step>>) -> Vec<Step> {
    chains.sort_by_key(|steps| std::cmp::Reverse(steps.len()));
    let mut merged: Vec<Step> = Vec::new();
    for steps in chains {
        let mut unmatched: Vec<usize> = (0..merged.len()).collect();
        for step in steps.iter().filter(|step| step.role.is_some()) {
            let Some(found) = unmatched.iter().position(|at| merged[*at].role == step.role) else {
                merged.push(step.clone());
                continue;
            };
            let at = unmatched.remove(found);
            merged[at].quorum = merged[at].quorum.max(step.quorum);
        }
    }
    if merged.is_empty() { vec![Step::ANY_APPROVER] } else { merged }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `lead*2 audit` is a step of two leads, and then one of an auditor. `any` has no role.
    fn chain(written: &str) -> Vec<Step> {
        let step = |step: &str| {
            let (role, quorum) = step.split_once('*').unwrap_or((step, "1"));
            Step { role: (role != "any").then(|| role.to_owned()), quorum: quorum.parse().unwrap() }
        };
        written.split_whitespace().map(step).collect()
    }

    #[test]
    fn merged_steps_meet_every_chain() {
        let table: [(&[&str], &str); 6] = [
            (&[], "any"),
            (&["any", "lead"], "lead"),
            (&["lead", "lead*2"], "lead*2"),
            (&["audit", "lead audit"], "lead audit"),
            (&["lead audit", "legal"], "lead audit legal"),
            (&["lead audit", "lead lead"], "lead audit lead"),
        ];
        for (written, expected) in table {
            let chains: Vec<Vec<Step>> = written.iter().map(|steps| chain(steps)).collect();
            assert_eq!(merged(chains.iter().collect()), chain(expected), "{written:?}");
        }
    }
}
