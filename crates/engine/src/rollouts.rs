//! Moves a tool's versions through their stages, and back.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use reach_catalog::{BASE, Caller, Catalog, Offer, Tool};
use reach_core::text::clip;
use reach_core::{Change, Context, Fact, FactKind, HistoryQuery, Rollout, Stage, Store, StoreError, locked};
use reach_policy::Access;
use serde::Deserialize;

use crate::{Engine, EngineError};

const DEFAULT_WINDOW: u32 = 20;
const MAX_WINDOW: u32 = 10_000;

/// An operator's wish for one version.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `version` and `stage`")]
#[expect(missing_docs, reason = "the fields mean what those of `Rollout` mean")]
pub struct Wish {
    pub version: String,
    pub stage: Stage,
    #[serde(default)]
    pub users: Vec<String>,
    pub percent: Option<f64>,
    pub max_error_rate: Option<f64>,
    pub window: Option<u32>,
}

/// All rollouts, by their tools' canonical names.
#[derive(Debug, Default)]
pub struct Rollouts(pub HashMap<String, Rollout>);

impl Wish {
    fn fault(&self, tool: &Tool, earlier: Option<&Rollout>) -> Option<String> {
        let (live, guard) =
            (live_beside(earlier, &self.version), earlier.filter(|earlier| earlier.version == self.version));
        let labels: Vec<&str> = tool.every_version().map(|version| version.label.as_deref().unwrap_or(BASE)).collect();
        let unknown =
            format!("{} has no version `{}`, only {}", tool.name, clip(&self.version, 100), labels.join(", "));
        let faults = [
            (!labels.contains(&self.version.as_str()), unknown.as_str()),
            (
                self.stage == Stage::Shadow && live.as_deref().unwrap_or(BASE) == self.version,
                "the live version cannot be its own shadow",
            ),
            (
                self.stage != Stage::Everyone && live.as_ref() == Some(&self.version),
                "this version is live already; end the other one's rollout with a rollback",
            ),
            (
                self.window.is_some() && self.max_error_rate.or(guard.and_then(|guard| guard.max_error_rate)).is_none(),
                "a window needs an error rate",
            ),
            (self.stage == Stage::RolledBack, "a version is rolled back by a rollback"),
            (self.stage == Stage::Users && self.users.is_empty(), "the stage `users` needs their names"),
            (self.users.iter().any(|user| user.trim().is_empty()), "a user's name is empty"),
            (
                !matches!(self.stage, Stage::Users | Stage::Percent) && !self.users.is_empty(),
                "this stage has no named users",
            ),
            (
                (self.stage == Stage::Percent) != self.percent.is_some(),
                "a percentage goes with the stage `percent`, and only there",
            ),
            (
                self.percent.is_some_and(|percent| !(0.0..=100.0).contains(&percent)),
                "the percentage must be from 0 to 100",
            ),
            (
                self.max_error_rate.is_some_and(|rate| !(0.0..1.0).contains(&rate)),
                "the error rate must be from 0 to below 100%",
            ),
            (
                self.window.is_some_and(|window| !(1..=MAX_WINDOW).contains(&window)),
                "the window must be from 1 to 10000 calls",
            ),
        ];
        faults.into_iter().find(|(applies, _)| *applies).map(|(_, fault)| fault.to_owned())
    }
}

/// Brings a version of each of `tools` to a stage, in the name of `by`. If the wish does not fit one of them, none is changed.
pub async fn set(store: &dyn Store, tools: &[&Tool], wish: &Wish, by: &str, now: Timestamp) -> Result<(), EngineError> {
    let under_way = Rollouts::read(store).await?;
    if let Some(fault) = tools.iter().find_map(|tool| wish.fault(tool, under_way.0.get(&tool.canonical_name))) {
        return Err(EngineError::Invalid(fault));
    }
    for tool in tools {
        let next = |earlier: Option<Rollout>| {
            // The live version that returns to everyone must still have another to be rolled back to.
            let live = live_beside(earlier.as_ref(), &wish.version).filter(|live| *live != wish.version);
            // A guard that was set at one stage is meant for the later ones too.
            let guarded = earlier.filter(|earlier| earlier.version == wish.version);
            Some(Rollout {
                tool: tool.canonical_name.clone(),
                version: wish.version.clone(),
                stage: wish.stage,
                live,
                users: wish.users.clone(),
                percent: wish.percent,
                max_error_rate: wish.max_error_rate.or(guarded.as_ref().and_then(|earlier| earlier.max_error_rate)),
                window: wish.window.or(guarded.map(|earlier| earlier.window)).unwrap_or(DEFAULT_WINDOW),
                since: now,
                reason: None,
            })
        };
        update(store, &tool.canonical_name, by, next).await?;
    }
    Ok(())
}

/// Gives everyone the live version of the tool with this canonical name again, and says whether anything changed.
pub async fn roll_back(store: &dyn Store, tool: &str, by: &str, now: Timestamp) -> Result<bool, StoreError> {
    update(store, tool, by, |earlier| rolled_back(earlier?, None, now)).await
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

async fn update(
    store: &dyn Store,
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
    pub async fn read(store: &dyn Store) -> Result<Self, StoreError> {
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
        let mut labels = is_included.then_some(&rollout.version).into_iter().chain(&rollout.live);
        labels.find_map(|label| version(base, label)).unwrap_or(base)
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
        version(base, &self.0.get(&base.canonical_name).filter(|rollout| rollout.stage == Stage::Shadow)?.version)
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
    base.labelled(Some(label).filter(|label| *label != BASE))
}

impl Engine {
    /// The rollouts that are in force.
    pub async fn rollouts(&self) -> Result<std::sync::Arc<Rollouts>, EngineError> {
        Ok(self.controls().await?.rollouts.clone())
    }

    /// What `caller` is listed. While the store is down, that is the base of each tool.
    pub async fn offers<'a>(
        &self,
        catalog: &'a Catalog,
        caller: &'a Caller,
        context: &'a Context,
    ) -> Result<Vec<Offer<'a>>, EngineError> {
        let access =
            Access::new(catalog, caller, context).map_err(|failure| EngineError::Forbidden(failure.message))?;
        Ok(self.rollouts().await.unwrap_or_default().offers(access, caller, context))
    }

    /// Rolls back each version that has failed here, and has now failed too often in all processes together.
    pub(crate) async fn guard_rollouts(&self) -> Result<(), StoreError> {
        let suspects: HashSet<String> = std::mem::take(&mut *locked(&self.ledger.failing_tools));
        if suspects.is_empty() {
            return Ok(());
        }
        let guard_each = async {
            let (catalog, controls) = (self.catalog(), self.controls().await?);
            for name in &suspects {
                let rollout = catalog.tool(name).and_then(|tool| controls.rollouts.0.get(&tool.canonical_name));
                if let Some(rollout) = rollout.filter(|rollout| rollout.stage != Stage::RolledBack) {
                    self.guard(name, rollout).await?;
                }
            }
            Ok(())
        };
        guard_each.await.inspect_err(|_| locked(&self.ledger.failing_tools).extend(suspects))
    }

    async fn guard(&self, name: &str, rollout: &Rollout) -> Result<(), StoreError> {
        let Some(limit) = rollout.max_error_rate else { return Ok(()) };
        let query = HistoryQuery {
            tool: Some(name.to_owned()),
            version: Some(rollout.version.clone()),
            since: Some(rollout.since),
            limit: rollout.window,
            ..HistoryQuery::default()
        };
        let calls = self.indexed().await?.history(query).await?;
        let errors = calls.iter().filter(|call| call.has_failed()).count();
        if errors as f64 <= limit * f64::from(rollout.window) {
            return Ok(());
        }
        let reason = format!("{errors} of its latest {} calls failed", calls.len());
        let unless_moved = |stored: Option<Rollout>| {
            rolled_back(stored.filter(|stored| stored.since == rollout.since)?, Some(reason.clone()), self.clock.now())
        };
        if update(&*self.ledger.store, &rollout.tool, "the gateway", unless_moved).await? {
            tracing::warn!("version {} of {name} was rolled back: {reason}", rollout.version);
        }
        Ok(())
    }
}
