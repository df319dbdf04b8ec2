//! Who must agree to a call: the `approval.chains` of `reach.yaml`.

use std::collections::BTreeMap;
use std::time::Duration;

use reach_core::Step;
use reach_core::text::nearest_hint;

use crate::{Fields, Setting};

/// The steps of an approval.
#[derive(Debug, Clone)]
pub struct Chain {
    /// Who must agree, in order.
    pub steps: Vec<Step>,
    /// How long they have, if not as long as usual.
    pub expiry: Option<Duration>,
}

/// Every chain by its name. A role's name stands for the chain of one person with that role.
#[derive(Debug, Default)]
pub(crate) struct Chains {
    by_name: BTreeMap<String, Chain>,
    roles: Vec<String>,
}

impl Chains {
    pub(crate) fn read(declared: &[Setting<'_>], root: &Fields<'_>) -> Self {
        let roles: Vec<&str> = root.entries("roles").iter().map(Setting::name).collect();
        let alone = |role: &&str| {
            (
                (*role).to_owned(),
                Chain { steps: vec![Step { role: Some((*role).to_owned()), quorum: 1 }], expiry: None },
            )
        };
        let declared = declared.iter().filter_map(|entry| Some((entry.name().to_owned(), read_chain(*entry, &roles)?)));
        Self {
            by_name: roles.iter().map(alone).chain(declared).collect(),
            roles: roles.iter().map(|role| (*role).to_owned()).collect(),
        }
    }

    pub(crate) fn check_role(&self, entry: Setting<'_>) {
        if self.roles.iter().all(|role| role != entry.name()) {
            let hint = nearest_hint(entry.name(), self.roles.iter().map(String::as_str));
            entry.error::<()>(format!("there is no role `{}`{hint}", entry.name()));
        }
    }

    /// The chain that an `approve` names. `true` stands for any one approver.
    pub(crate) fn named(&self, setting: Setting<'_>) -> Option<Chain> {
        if setting.value() == true {
            return Some(Chain { steps: vec![Step::ANY_APPROVER], expiry: None });
        }
        let name = setting.text()?;
        let hint = || nearest_hint(name, self.by_name.keys().map(String::as_str));
        self.by_name
            .get(name)
            .cloned()
            .or_else(|| setting.error(format!("there is no chain or role `{name}`{}", hint())))
    }
}

fn read_chain(entry: Setting<'_>, roles: &[&str]) -> Option<Chain> {
    let fields = entry.fields()?;
    let choices: Vec<(&str, &str)> = roles.iter().map(|role| (*role, *role)).collect();
    let step = |item: &Setting<'_>| {
        let step = item.fields()?;
        let role = step.require("role").and_then(|role| role.choice(&choices));
        let quorum = step.get("quorum").map_or(Some(1), |quorum| {
            quorum.value().as_u64().filter(|count| *count > 0).or_else(|| quorum.must_be("a number of people"))
        });
        step.finish();
        Some(Step { role: Some(role?.to_owned()), quorum: usize::try_from(quorum?).ok()? })
    };
    let listed = fields.list("steps");
    if listed.is_empty() {
        entry.error::<()>(format!("the chain `{}` needs `steps`", entry.name()));
    }
    let chain = Chain {
        steps: listed.iter().filter_map(step).collect(),
        expiry: fields.get("expiry").and_then(|expiry| expiry.duration()),
    };
    fields.finish();
    Some(chain)
}
