//! `reach score`

use anyhow::{Result, ensure};
use jiff::Timestamp;
use reach_core::{Clock, SystemClock};
use reach_insight::{Period, Row, Score};

use crate::flags;
use crate::output::{show, show_json, show_table};
use crate::project::{Project, Warnings};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The start of the period: a moment, a day, or a length of time ago
    #[arg(long, value_name = "WHEN", default_value = "24h", value_parser = flags::moment)]
    since: Timestamp,
    /// Its end, if not now
    #[arg(long, value_name = "WHEN", value_parser = flags::moment)]
    until: Option<Timestamp>,
}

pub(crate) async fn run(args: &Args, project: &Project) -> Result<()> {
    let now = SystemClock.now();
    ensure!(args.since <= args.until.unwrap_or(now), "--since must not lie after the period's end");
    let catalog = project.catalog(Warnings::Hide).await?;
    let score = Score::of(&*project.indexed().await?, &catalog, Period::new(args.since, args.until, now)).await?;
    if project.json {
        return show_json(&score);
    }
    show(format!("From {:.0} to {:.0}\n", score.since, score.until))?;
    let parts = [("scene", &score.scenes), ("receptor", &score.receptors), ("tool", &score.tools)];
    let rows = parts
        .into_iter()
        .flat_map(|(kind, rows)| rows.iter().map(move |row| cells(format!("{kind} {}", row.name), row)));
    let heading = ["", "SCORE", "CALLS", "CONNECT", "SUCCESS", "COVERAGE", "BOTTLENECK"];
    show_table(heading, [cells("overall".to_owned(), &score.overall)].into_iter().chain(rows))
}

fn cells(name: String, row: &Row) -> [String; 7] {
    let percent = |rate: Option<f64>| rate.map_or("-".to_owned(), |rate| format!("{:.1}%", rate * 100.0));
    let bottleneck = row.bottleneck.as_ref().map(|worst| match worst.kind {
        "coverage" => format!("coverage: {} is not connected", worst.cause),
        kind => format!("{kind}: {} × {}", worst.cause, worst.count),
    });
    [
        name,
        row.reach_score.map_or("-".to_owned(), |score| format!("{score:.3}")),
        row.calls.to_string(),
        percent(row.connect_rate),
        percent(row.success_rate),
        percent(Some(row.coverage)),
        bottleneck.unwrap_or_default(),
    ]
}
