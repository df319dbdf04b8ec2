//! ReachScore: how much of what agents try gets through.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use reach_catalog::{Catalog, Scene, Weights};
use reach_core::{AuditLog, Detail, StoreError};
use serde::Serialize;

use crate::Period;
use crate::counting::{Failures, Sum};

/// The score of a period, overall and in parts. Each list has its worst row first.
#[derive(Debug, Serialize)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Score {
    #[serde(flatten)]
    pub overall: Row,
    pub since: Timestamp,
    pub until: Timestamp,
    pub weights: Weights,
    pub scenes: Vec<Row>,
    pub receptors: Vec<Row>,
    pub tools: Vec<Row>,
}

/// The score of some calls. Without any, it has no rates.
#[derive(Debug, Serialize)]
pub struct Row {
    /// Whose calls they are.
    pub name: String,
    /// How many have ended.
    pub calls: i64,
    /// The share that reached the upstream, and whose credential it took.
    pub connect_rate: Option<f64>,
    /// The share that succeeded.
    pub success_rate: Option<f64>,
    /// The share of the needed tools that are connected.
    pub coverage: f64,
    /// The weighted sum of the three.
    pub reach_score: Option<f64>,
    /// What costs it most.
    pub bottleneck: Option<Bottleneck>,
}

/// One cause of a low score.
#[derive(Debug, Serialize)]
pub struct Bottleneck {
    /// `connect`, `success` or `coverage`.
    pub kind: &'static str,
    /// An error code, or the first tool that is needed and not connected.
    pub cause: String,
    /// How many calls have that code, or how many tools are not connected.
    pub count: i64,
}

/// Whether each needed tool is connected.
pub(crate) type Needs<'a> = BTreeMap<&'a str, bool>;

impl Score {
    /// Scores the calls that ended in `period`, and the coverage of today's settings.
    pub async fn of(store: &dyn AuditLog, catalog: &Catalog, period: Period) -> Result<Self, StoreError> {
        let tallies = period.tallies(store, &Detail::Tools).await?;
        let weights = catalog.settings.observing.weights;
        let by_scene: BTreeMap<&str, Needs<'_>> =
            catalog.scenes().map(|(name, scene)| (name.as_str(), needs(catalog, scene))).collect();
        let mut all = Needs::new();
        for (name, is_connected) in by_scene.values().flatten() {
            *all.entry(name).or_insert(true) &= is_connected;
        }
        let mut by_receptor = BTreeMap::<&str, Needs<'_>>::new();
        for (name, is_connected) in &all {
            let receptor = match catalog.tool(name) {
                Some(tool) => Some(tool.receptor.as_str()),
                None => name.split_once("__").map(|(receptor, _)| receptor),
            };
            if let Some(receptor) = receptor {
                by_receptor.entry(receptor).or_default().insert(name, *is_connected);
            }
        }
        let rows = |sums: BTreeMap<&str, Sum>, needs: &BTreeMap<&str, Needs<'_>>| {
            let names: BTreeSet<&str> = sums.keys().chain(needs.keys()).copied().collect();
            let row = |name| {
                Row::new(
                    name,
                    sums.get(name).unwrap_or(&Sum::default()),
                    needs.get(name).unwrap_or(&Needs::new()),
                    weights,
                )
            };
            let mut rows: Vec<Row> = names.into_iter().map(row).collect();
            // A row without a score sorts after the best possible one, which is 1.
            rows.sort_by(|one, other| one.reach_score.unwrap_or(2.0).total_cmp(&other.reach_score.unwrap_or(2.0)));
            rows
        };
        Ok(Self {
            overall: Row::new("all", &Sum::of(&tallies), &all, weights),
            since: period.since,
            until: period.until,
            weights,
            scenes: rows(Sum::by(&tallies, |key| &key.scene), &by_scene),
            receptors: rows(Sum::by(&tallies, |key| &key.receptor), &by_receptor),
            tools: rows(Sum::by(&tallies, |key| &key.tool), &BTreeMap::new()),
        })
    }
}

/// The tools that `scene` needs. One is connected if it exists, is enabled, and the scene offers it.
pub(crate) fn needs<'a>(catalog: &Catalog, scene: &'a Scene) -> Needs<'a> {
    let is_connected = |name: &str| {
        let tool = catalog.tool(name).or_else(|| catalog.tool_by_canonical_name(name));
        tool.is_some_and(|tool| scene.tools.cover(tool))
    };
    scene.needs.iter().map(|name| (name.as_str(), is_connected(name))).collect()
}

/// The needed tools that are not connected.
pub(crate) fn missing<'a>(needs: &Needs<'a>) -> Vec<&'a str> {
    needs.iter().filter(|(_, is_connected)| !**is_connected).map(|(name, _)| *name).collect()
}

impl Row {
    pub(crate) fn new(name: &str, sum: &Sum, needs: &Needs<'_>, weights: Weights) -> Self {
        let calls = sum.all.calls;
        let share = |count: i64| if calls > 0 { Some(count as f64 / calls as f64) } else { None };
        let missing = missing(needs);
        let coverage = 1.0 - missing.len() as f64 / needs.len().max(1) as f64;
        let connect_rate = share(sum.all.connected);
        let success_rate = share(sum.successes());
        let reach_score = connect_rate.zip(success_rate).map(|(connect, success)| {
            weights.connect * connect + weights.success * success + weights.coverage * coverage
        });

        // Each cause is weighed by what it takes off the score.
        let of_codes = sum.by_code.iter().map(|(code, &Failures { calls: count, connected })| {
            let loss =
                (weights.connect * (count - connected) as f64 + weights.success * count as f64) / calls.max(1) as f64;
            let kind = if 2 * connected < count { "connect" } else { "success" };
            (loss, Bottleneck { kind, cause: code.to_string(), count })
        });
        let of_needs = missing.first().map(|first| {
            (
                weights.coverage * (1.0 - coverage),
                Bottleneck { kind: "coverage", cause: (*first).to_owned(), count: missing.len() as i64 },
            )
        });
        let worst =
            of_codes.chain(of_needs).filter(|(loss, _)| *loss > 0.0).max_by(|one, other| one.0.total_cmp(&other.0));
        // Rates are rounded, since sums of tenths would otherwise come to 0.9999999999999999.
        let rounded = |rate: f64| (rate * 1e6).round() / 1e6;
        Self {
            name: name.to_owned(),
            calls,
            connect_rate: connect_rate.map(rounded),
            success_rate: success_rate.map(rounded),
            coverage: rounded(coverage),
            reach_score: reach_score.map(rounded),
            bottleneck: worst.map(|(_, bottleneck)| bottleneck),
        }
    }
}
