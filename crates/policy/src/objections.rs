//! What holds a call for a person although no rule does: a suspect value, or a budget that it would pass.

use reach_catalog::{Catalog, Chain};
use reach_core::{Call, Message, Origin};

/// What a record names in place of a rule, for a value of no known origin.
pub(crate) const ORIGIN_RULE: &str = "origin";

/// The same for a sensitive value.
const SENSITIVE_RULE: &str = "guard_sensitive";

/// How many suspect values a summary mentions.
const MENTIONED: usize = 3;

/// One reason to hold a call. It counts as a rule with `approve` does.
pub(crate) struct Objection {
    pub(crate) rule: String,
    pub(crate) chain: Chain,
    /// What the summary says of it. It has no value in it, since a summary also goes into notices.
    pub(crate) remark: Message,
}

pub(crate) fn objections(catalog: &Catalog, call: &Call) -> Vec<Objection> {
    let mut found: Vec<Objection> = Vec::new();
    for suspect in call.origins.iter().filter(|traced| traced.origin.is_suspect()) {
        let rule = if suspect.origin == Origin::Sensitive { SENSITIVE_RULE } else { ORIGIN_RULE };
        let remark = suspect.finding();
        if found.len() < MENTIONED && found.iter().all(|known| known.remark != remark) {
            found.push(Objection { rule: rule.to_owned(), chain: Chain::of_one(None), remark });
        }
    }
    for budget in catalog.budgets.iter().filter(|budget| call.exceeded_budgets.contains(&budget.coverage.name)) {
        let name = &budget.coverage.name;
        found.extend(budget.chain.clone().map(|chain| Objection {
            rule: format!("budgets.{name}"),
            chain,
            remark: Message::PastBudget { budget: name.clone() },
        }));
    }
    found
}
