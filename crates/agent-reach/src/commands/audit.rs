//! `reach audit`. It needs only the store, so the record can be read while the settings are broken.

use anyhow::{Result, bail};
use reach_core::{AuditQuery, AuditRecord, Store};
use serde_json::json;

use crate::output::{show, show_json, show_table};
use crate::project::Project;

const EXPORT_PAGE: u32 = 1000;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the latest records
    List {
        /// How many
        #[arg(long, default_value_t = 50)]
        limit: u32,
    },
    /// Show every record of one call
    Show {
        /// The call's id
        call_id: String,
    },
    /// Print every record as JSON Lines
    Export,
}

pub(crate) async fn run(args: Args, project: &Project) -> Result<()> {
    let store = project.store()?;
    match args.action {
        Action::List { limit } => {
            let mut records = store.audit(AuditQuery { limit, newest_first: true, ..AuditQuery::default() }).await?;
            records.reverse();
            if project.json {
                show_json(&json!({ "records": records }))
            } else {
                show_table(["TIME", "CALL", "CALLER", "TOOL", "EVENT", "RESULT"], records.into_iter().map(row))
            }
        }
        Action::Show { call_id } => {
            let records = store
                .audit(AuditQuery { call_id: Some(call_id.clone()), limit: u32::MAX, ..AuditQuery::default() })
                .await?;
            if records.is_empty() {
                bail!("the audit log has no call {call_id}");
            }
            if project.json {
                show_json(&json!({ "records": records }))
            } else {
                records.iter().try_for_each(|record| show(format!("{:#}", json!(record))))
            }
        }
        Action::Export => export(&*store).await,
    }
}

/// What a record comes to, in a few words.
pub(crate) fn gist(record: &AuditRecord) -> String {
    let words = [
        record.status.map(|status| status.as_str().to_owned()),
        record.error.as_ref().map(|error| error.code.to_string()),
        record
            .decision
            .as_ref()
            .map(|decision| format!("({} by {})", reach_core::json::plain(&json!(decision.verdict)), decision.by)),
        record.lost.map(|lost| format!("{lost} records lost")),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn row(record: AuditRecord) -> [String; 6] {
    let (result, [call, caller, tool]) =
        (gist(&record), [record.call_id, record.caller, record.tool].map(Option::unwrap_or_default));
    [format!("{:.0}", record.at), call, caller, tool, record.event.to_string(), result]
}

async fn export(store: &dyn Store) -> Result<()> {
    let mut after = Some(0);
    while let Some(place) = after {
        let records = store.audit(AuditQuery { after: place, limit: EXPORT_PAGE, ..AuditQuery::default() }).await?;
        records.iter().try_for_each(show_json)?;
        after = records.last().and_then(|record| record.seq);
    }
    Ok(())
}
