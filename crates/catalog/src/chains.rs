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
])
.including(&[&URGING]);

/// The keys that [`Urging`] is read from.
pub(crate) const URGING: Keys = Keys::new(&[
    Key::new("remind", Shape::DURATION, "How often approvers are told again that a call waits."),
    Key::new("escalate", Shape::Map(&ESCALATE), "Who else is asked when a step has waited too long."),
]);

const ESCALATE: Keys = Keys::new(&[
    Key::new("after", Shape::DURATION, "How long a step waits before that.").required(),
    Key::new("to", Shape::Text, "The role whose people may then take the step too.").required(),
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
    /// Its name, or that of its one role. Any one approver has none.
    pub name: Option<String>,
    /// Who must agree, in order.
    pub steps: Vec<Step>,
    /// How long they have, if not as long as usual.
    pub expiry: Option<Duration>,
    /// How they are urged on, if not as usual.
    pub urging: Urging,
}

/// What happens while nobody decides a call.
#[derive(Debug, Clone, Default)]
pub struct Urging {
    /// How often approvers are reminded.
    pub remind: Option<Duration>,
    /// How long a step waits, and the role that is asked too after that.
    pub escalate: Option<(Duration, String)>,
}

impl Chain {
    /// One person with this `role`; or without one, any approver.
    pub fn of_one(role: Option<&str>) -> Self {
        let name = role.map(str::to_owned);
        Self { steps: vec![Step { role: name.clone(), quorum: 1 }], name, expiry: None, urging: Urging::default() }
    }
}

impl Urging {
    pub(crate) fn read(fields: &Fields<'_>, roles: &[&str]) -> Self {
        let escalate = fields.section("escalate", |fields| {
            let after = fields.require("after").and_then(|time| time.duration());
            let to = fields.require("to").and_then(|role| role.word(roles));
            Some((after?, to?.to_owned()))
        });
        Self { remind: fields.get("remind").and_then(|time| time.duration()), escalate: escalate.flatten() }
    }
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
            chains.by_name.insert((*role).to_owned(), Chain::of_one(Some(role)));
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
            return Some(Chain::of_one(None));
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
        name: Some(entry.name().to_owned()),
        urging: Urging::read(&fields, roles),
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
