//! Moves a tool's versions through their stages, and back.

use std::collections::HashMap;

use jiff::Timestamp;
use reach_catalog::{BASE, Caller, Offer, Tool};
use reach_core::text::clip;
use reach_core::{Change, Context, Fact, FactKind, Facts, Message, Rollout, Stage, StoreError};
use reach_policy::Access;
use serde::Deserialize;

use crate::error::EngineError;

const DEFAULT_WINDOW: u32 = 20;
const MAX_WINDOW: u32 = 10_000;

/// What an operator asks for one version.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `version` and `stage`")]
#[expect(missing_docs, reason = "the fields mean what those of `Rollout` mean")]
pub struct RolloutChange {
    pub version: String,
    pub stage: Stage,
    #[serde(default)]
    pub users: Vec<String>,
    pub percent: Option<f64>,
    pub max_error_rate: Option<f64>,
    pub window: Option<u32>,
}

/// All rollouts, by their tools' canonical names.
#[derive(Debug, Clone, Default)]
pub struct Rollouts(pub HashMap<String, Rollout>);

impl RolloutChange {
    /// Why this cannot be done to `tool` after its `earlier` rollout, if so.
    fn check(&self, tool: &Tool, earlier: Option<&Rollout>) -> Result<(), String> {
        let labels: Vec<&str> = tool.every_version().map(|version| version.label.as_deref().unwrap_or(BASE)).collect();
        if !labels.contains(&self.version.as_str()) {
            return Err(format!(
                "{} has no version `{}`, only {}",
                tool.name,
                clip(&self.version, 100),
                labels.join(", ")
            ));
        }
        let live = live_beside(earlier, &self.version);
        let has_guard =
            earlier.is_some_and(|earlier| earlier.version == self.version && earlier.max_error_rate.is_some());
        let fault = if self.stage == Stage::Shadow && live.as_deref().unwrap_or(BASE) == self.version {
            "the live version cannot be its own shadow"
        } else if self.stage != Stage::Everyone && live.as_ref() == Some(&self.version) {
            "this version is live already; end the other one's rollout with a rollback"
        } else if self.window.is_some() && self.max_error_rate.is_none() && !has_guard {
            "a window needs an error rate"
        } else if self.stage == Stage::RolledBack {
            "a version is rolled back by a rollback"
        } else if self.stage == Stage::Users && self.users.is_empty() {
            "the stage `users` needs their names"
        } else if self.users.iter().any(|user| user.trim().is_empty()) {
            "a user's name is empty"
        } else if !matches!(self.stage, Stage::Users | Stage::Percent) && !self.users.is_empty() {
            "this stage has no named users"
        } else if (self.stage == Stage::Percent) != self.percent.is_some() {
            "a percentage goes with the stage `percent`, and only there"
        } else if self.percent.is_some_and(|percent| !(0.0..=100.0).contains(&percent)) {
            "the percentage must be from 0 to 100"
        } else if self.max_error_rate.is_some_and(|rate| !(0.0..1.0).contains(&rate)) {
            "the error rate must be from 0 to below 100%"
        } else if self.window.is_some_and(|window| !(1..=MAX_WINDOW).contains(&window)) {
            "the window must be from 1 to 10000 calls"
        } else {
            return Ok(());
        };
        Err(fault.to_owned())
    }
}

/// Brings a version of each of `tools` to a stage, in the name of `by`. If that does not fit one of them, none is changed.
pub async fn set(
    store: &dyn Facts,
    tools: &[&Tool],
    change: &RolloutChange,
    by: &str,
    now: Timestamp,
) -> Result<(), EngineError> {
    let under_way = Rollouts::read(store).await?;
    for tool in tools {
        let checked = change.check(tool, under_way.0.get(&tool.canonical_name));
        checked.map_err(|fault| EngineError::Invalid(Message::text(fault)))?;
    }
    for tool in tools {
        let next = |earlier: Option<Rollout>| {
            // The live version that returns to everyone must still have another to be rolled back to.
            let live = live_beside(earlier.as_ref(), &change.version).filter(|live| *live != change.version);
            // A guard that was set at one stage is meant for the later ones too.
            let guarded = earlier.filter(|earlier| earlier.version == change.version);
            Some(Rollout {
                tool: tool.canonical_name.clone(),
                version: change.version.clone(),
                stage: change.stage,
                live,
                users: change.users.clone(),
                percent: change.percent,
                max_error_rate: change.max_error_rate.or(guarded.as_ref().and_then(|earlier| earlier.max_error_rate)),
                window: change.window.or(guarded.map(|earlier| earlier.window)).unwrap_or(DEFAULT_WINDOW),
                since: now,
                reason: None,
            })
        };
        update(store, &tool.canonical_name, by, next).await?;
    }
    Ok(())
}

/// Gives everyone the live version of the tool with this canonical name again, and says whether anything changed.
pub async fn roll_back(store: &dyn Facts, tool: &str, by: &str, now: Timestamp) -> Result<bool, StoreError> {
    update(store, tool, by, |earlier| rolled_back(earlier?, None, now)).await
}

/// Rolls `failing` back in the gateway's own name, unless somebody has moved it on since it was read.
pub(crate) async fn roll_back_failing(
    store: &dyn Facts,
    failing: &Rollout,
    reason: &str,
    now: Timestamp,
) -> Result<bool, StoreError> {
    let unless_moved = |stored: Option<Rollout>| {
        let unmoved = stored.filter(|stored| stored.since == failing.since)?;
        rolled_back(unmoved, Some(reason.to_owned()), now)
    };
    update(store, &failing.tool, "the gateway", unless_moved).await
}

/// What those get who do not get `version`: the last other one that reached everyone, unless that is the base.
fn live_beside(earlier: Option<&Rollout>, version: &str) -> Option<String> {
    let earlier = earlier?;
    let live = if earlier.stage == Stage::Everyone && earlier.version != version {
        Some(&earlier.version)
    } else {
        earlier.live.as_ref()
    };
    live.filter(|live| *live != BASE).cloned()
}

fn rolled_back(rollout: Rollout, reason: Option<String>, now: Timestamp) -> Option<Rollout> {
    (rollout.stage != Stage::RolledBack).then_some(Rollout { stage: Stage::RolledBack, reason, since: now, ..rollout })
}

/// Stores what `next` makes of the rollout of `tool`, and says whether it made anything of it.
async fn update(
    store: &dyn Facts,
    tool: &str,
    by: &str,
    next: impl Fn(Option<Rollout>) -> Option<Rollout>,
) -> Result<bool, StoreError> {
    loop {
        let stored = store.fact(FactKind::Rollout, tool).await?;
        let Some(rollout) = next(stored.as_ref().map(Fact::read).transpose()?) else { return Ok(false) };
        let reason = rollout.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let what = format!("version {} of {tool} set to {} by {by}{reason}", rollout.version, rollout.audience());
        let change =
            Change::set(FactKind::Rollout, tool, &rollout).at_version(stored.map_or(0, |stored| stored.version));
        if store.change(change.recorded(what, rollout.since)).await? {
            return Ok(true);
        }
    }
}

impl Rollouts {
    /// Those in the store.
    pub async fn read(store: &dyn Facts) -> Result<Self, StoreError> {
        let facts = store.facts(FactKind::Rollout).await?;
        facts.iter().map(|fact| Ok((fact.name.clone(), fact.read()?))).collect::<Result<_, _>>().map(Self)
    }

    /// Rollouts under which everyone gets this `version` of `tool`.
    pub fn pinned(tool: &Tool, version: Option<String>) -> Self {
        let rollout = Rollout { tool: tool.canonical_name.clone(), live: version, ..Rollout::default() };
        Self([(rollout.tool.clone(), rollout)].into())
    }

    /// The version of `base` for a call by `caller`. One that the settings no longer have is passed over.
    pub fn choose<'a>(&self, base: &'a Tool, caller: &str, context: &Context) -> &'a Tool {
        let Some(rollout) = self.0.get(&base.canonical_name) else { return base };
        let is_included = rollout.includes(&base.receptor, context.user.as_deref().unwrap_or(caller));
        if is_included && let Some(new) = version(base, &rollout.version) {
            return new;
        }
        rollout.live.as_ref().and_then(|live| version(base, live)).unwrap_or(base)
    }

    /// The version of `base` for all whom no stage singles out.
    pub fn live<'a>(&self, base: &'a Tool) -> &'a Tool {
        let Some(rollout) = self.0.get(&base.canonical_name) else { return base };
        let for_everyone = (rollout.stage == Stage::Everyone).then_some(&rollout.version);
        for_everyone.into_iter().chain(&rollout.live).find_map(|label| version(base, label)).unwrap_or(base)
    }

    /// `offer` in the version that a call by `caller` would get.
    pub fn offer<'a>(&self, offer: Offer<'a>, caller: &Caller, context: &Context) -> Offer<'a> {
        if self.0.is_empty() {
            return offer;
        }
        let context = reach_policy::vouched(caller, context.clone());
        offer.map(|tool| self.choose(tool, &caller.name, &context))
    }

    /// What `access` lists, in those versions.
    pub fn offers<'a>(&self, access: Access<'a>, caller: &Caller, context: &Context) -> Vec<Offer<'a>> {
        access.offers().into_iter().map(|offer| self.offer(offer, caller, context)).collect()
    }

    pub(crate) fn shadow_of<'a>(&self, base: &'a Tool) -> Option<&'a Tool> {
        let rollout = self.0.get(&base.canonical_name)?;
        if rollout.stage == Stage::Shadow { version(base, &rollout.version) } else { None }
    }

    /// Whether `tool` is a version that nobody is to get any more.
    pub(crate) fn has_withdrawn(&self, tool: &Tool) -> bool {
        self.0.get(&tool.canonical_name).is_some_and(|rollout| {
            let is_served = !matches!(rollout.stage, Stage::RolledBack | Stage::Shadow);
            tool.label != rollout.live && !(is_served && tool.label.as_ref() == Some(&rollout.version))
        })
    }
}

fn version<'a>(base: &'a Tool, label: &str) -> Option<&'a Tool> {
    base.labelled(if label == BASE { None } else { Some(label) })
}
