//! How single tools and their versions have done.

use std::collections::BTreeMap;

use jiff::Timestamp;
use reach_catalog::{BASE, Catalog, Weights};
use reach_core::{AuditEvent, AuditLog, Code, Detail, HistoryQuery, StoreError};
use serde::Serialize;

use crate::counting::Sum;
use crate::score::Needs;
use crate::{Period, Row, Series};

const LATEST_SHADOWS: u32 = 5;

/// The figures by which tools are compared.
#[derive(Debug, Clone, Default, Serialize)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Health {
    pub calls: i64,
    pub errors: i64,
    pub p95_ms: Option<u64>,
    pub reach_score: Option<f64>,
}

/// All that is counted of one tool.
#[derive(Debug, Serialize)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct ToolReport {
    #[serde(flatten)]
    pub health: Health,
    pub score: Row,
    pub series: Series,
    errors_by_code: Vec<CodeCount>,
    pub by_version: Vec<VersionHealth>,
    pub shadows: Shadows,
}

#[derive(Debug, Serialize)]
struct CodeCount {
    code: Code,
    count: i64,
}

/// The health of one version.
#[derive(Debug, Serialize)]
pub struct VersionHealth {
    /// Its label.
    pub version: String,
    /// Its figures.
    #[serde(flatten)]
    pub health: Health,
}

/// What came of comparisons with a shadow.
#[derive(Debug, Serialize)]
pub struct Shadows {
    /// How many were made.
    pub compared: i64,
    /// How many found a difference.
    pub differing: i64,
    latest: Vec<Difference>,
}

#[derive(Debug, Serialize)]
struct Difference {
    call_id: Option<String>,
    at: Timestamp,
    differences: Vec<String>,
}

impl Health {
    fn new(sum: &Sum, weights: Weights) -> Self {
        let reach_score = Row::new("", sum, &Needs::new(), weights).reach_score;
        Self { calls: sum.all.calls, errors: sum.errors(), p95_ms: sum.all.quantile(0.95), reach_score }
    }
}

/// The health of each tool that was called in `period`.
pub async fn health_by_tool(
    store: &dyn AuditLog,
    catalog: &Catalog,
    period: Period,
) -> Result<BTreeMap<String, Health>, StoreError> {
    let tallies = period.tallies(store, &Detail::Tools).await?;
    let weights = catalog.settings.observing.weights;
    Ok(Sum::by(&tallies, |key| &key.tool)
        .iter()
        .map(|(name, sum)| ((*name).to_owned(), Health::new(sum, weights)))
        .collect())
}

impl ToolReport {
    /// The report of the tool called `name`. Of its shadows, only those of the version `shadow` count.
    pub async fn of(
        store: &dyn AuditLog,
        catalog: &Catalog,
        period: Period,
        name: &str,
        shadow: Option<&str>,
    ) -> Result<Self, StoreError> {
        let tallies = period.tallies(store, &Detail::Tool(name.to_owned())).await?;
        let weights = catalog.settings.observing.weights;
        let sum = Sum::of(&tallies);
        let versions = Sum::by(&tallies, |key| if key.version.is_empty() { BASE } else { &key.version });
        let mut errors_by_code: Vec<CodeCount> = sum
            .by_code
            .iter()
            .filter(|(_, failures)| failures.calls > 0)
            .map(|(code, failures)| CodeCount { code: *code, count: failures.calls })
            .collect();
        errors_by_code.sort_by_key(|counted| -counted.count);
        let shadowed = shadow.and_then(|label| versions.get(label)).map(|sum| sum.all.clone()).unwrap_or_default();
        let query = HistoryQuery {
            event: Some(AuditEvent::Shadow),
            tool: Some(name.to_owned()),
            version: shadow.map(str::to_owned),
            is_troubled: true,
            since: Some(period.since),
            limit: LATEST_SHADOWS,
            ..HistoryQuery::default()
        };
        let latest = if shadowed.differing > 0 { store.history(query).await? } else { Vec::new() };
        let latest = latest.into_iter().map(|found| Difference {
            call_id: found.call_id,
            at: found.at,
            differences: found.differences,
        });
        let called = versions.iter().filter(|(_, sum)| sum.all.calls > 0);
        Ok(Self {
            health: Health::new(&sum, weights),
            score: Row::new(name, &sum, &Needs::new(), weights),
            series: Series::of(store, period, Some(name)).await?,
            errors_by_code,
            by_version: called
                .map(|(label, sum)| VersionHealth { version: (*label).to_owned(), health: Health::new(sum, weights) })
                .collect(),
            shadows: Shadows { compared: shadowed.shadows, differing: shadowed.differing, latest: latest.collect() },
        })
    }
}
