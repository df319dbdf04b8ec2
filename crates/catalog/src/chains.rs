//! Who must agree to a call: the `approval.chains` of `reach.yaml`.

use std::collections::BTreeMap;
use std::time::Duration;

use reach_core::Step;
use reach_core::text::nearest_hint;

use crate::{Fields, Key, Keys, Setting, Shape};

pub(crate) const KEY: Key = Key::new("chains", Shape::Entries(&Shape::Map(&CHAIN)), "Sequences of approvers, by name.");

const CHAIN: Keys = Keys::new(&[
    Key::new("steps", Shape::NonEmptyList(&Shape::Map(&STEP)), "Who must agree, in order.").required(),
    Key::new("expiry", Shape::DURATION, "How long they have; otherwise `approval.expiry`."),
]);

const STEP: Keys = Keys::new(&[
    Key::new("role", Shape::Text, "The role that must agree.").required(),
    Key::new("quorum", Shape::Count(1, u64::MAX), "How many people with that role must agree.").default("1"),
]);

/// What [`Chains::named`] reads.
pub(crate) const APPROVERS: Shape = Shape::Either(&[Shape::Only(true), Shape::Text]);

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
        let mut chains = Self::default();
        for role in &roles {
            let step = Step { role: Some((*role).to_owned()), quorum: 1 };
            chains.by_name.insert((*role).to_owned(), Chain { steps: vec![step], expiry: None });
            chains.roles.push((*role).to_owned());
        }
        for entry in declared {
            if let Some(chain) = read_chain(*entry, &roles) {
                chains.by_name.insert(entry.name().to_owned(), chain);
            }
        }
        chains
    }

    pub(crate) fn check_role(&self, entry: Setting<'_>) {
        if self.roles.iter().all(|role| role != entry.name()) {
            let hint = nearest_hint(entry.name(), self.roles.iter().map(String::as_str));
            entry.report(format!("there is no role `{}`{hint}", entry.name()));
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
    let listed = fields.list("steps");
    if listed.is_empty() {
        entry.report(format!("the chain `{}` needs `steps`", entry.name()));
    }
    let chain = Chain {
        steps: listed.iter().filter_map(|item| read_step(*item, roles)).collect(),
        expiry: fields.get("expiry").and_then(|expiry| expiry.duration()),
    };
    fields.finish();
    Some(chain)
}

fn read_step(item: Setting<'_>, roles: &[&str]) -> Option<Step> {
    let fields = item.fields()?;
    let role = fields.require("role").and_then(|role| role.word(roles));
    let quorum = match fields.get("quorum") {
        Some(quorum) => read_quorum(quorum),
        None => Some(STEP.default_of("quorum", read_quorum)),
    };
    fields.finish();
    Some(Step { role: Some(role?.to_owned()), quorum: quorum? })
}

fn read_quorum(setting: Setting<'_>) -> Option<usize> {
    match setting.value().as_u64() {
        Some(count @ 1..) => usize::try_from(count).ok(),
        _ => setting.must_be("a number of people"),
    }
}
