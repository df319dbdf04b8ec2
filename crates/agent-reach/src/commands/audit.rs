//! `reach audit`. It needs only the store, so the record can be read while the settings are broken.

mod export;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use reach_catalog::document;
use reach_core::json::plain;
use reach_core::{AuditEvent, AuditQuery, AuditRecord, Checkpoint, Status, Store, Verification};
use serde_json::json;

use crate::flags::{moment, word};
use crate::output::{show, show_json, show_table, tell};
use crate::project::Project;

const CHECKPOINT_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the latest records
    List {
        #[command(flatten)]
        filters: Filters,
        /// How many
        #[arg(long, default_value_t = 50)]
        limit: u32,
    },
    /// Show every record of one call
    Show {
        /// The call's id
        call_id: String,
    },
    /// Print the records, oldest first
    Export {
        #[command(flatten)]
        filters: Filters,
        /// JSON Lines, or CSV for a spreadsheet
        #[arg(long, value_enum, default_value = "jsonl")]
        format: export::Format,
    },
    /// Check that no record was changed, removed or moved
    Verify {
        /// A file from `reach audit checkpoint`, which also shows whether the end was cut off
        #[arg(long, value_name = "FILE")]
        checkpoint: Option<PathBuf>,
    },
    /// Print the end of the verified log, to be kept somewhere else
    Checkpoint,
}

#[derive(clap::Args)]
struct Filters {
    /// Only this tool's records
    #[arg(long)]
    tool: Option<String>,
    /// Only this agent's or person's
    #[arg(long)]
    caller: Option<String>,
    /// Only this tenant's
    #[arg(long)]
    tenant: Option<String>,
    /// Only those made for this user
    #[arg(long)]
    user: Option<String>,
    /// Only this session's
    #[arg(long)]
    session: Option<String>,
    /// Only this trace's
    #[arg(long, value_name = "ID")]
    trace_id: Option<String>,
    /// success, needs_input, pending, denied, failed or unknown
    #[arg(long, value_parser = word::<Status>)]
    status: Option<Status>,
    /// held, waiting, intent, outcome, replayed, refused, feedback, shadow, gap or change
    #[arg(long, value_parser = word::<AuditEvent>)]
    event: Option<AuditEvent>,
    /// From this time on: 2025-03-03T09:00:00+08:00, a day in UTC, or how long ago, as in 2h
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<Timestamp>,
    /// Begin after the record with this `seq`
    #[arg(long, value_name = "SEQ")]
    after: Option<i64>,
}

impl Filters {
    fn query(self) -> AuditQuery {
        let Self { tool, caller, tenant, user, session, trace_id, status, event, since, until, after } = self;
        let after = after.unwrap_or(0);
        AuditQuery {
            tool,
            caller,
            tenant,
            user,
            session,
            trace_id,
            status,
            event,
            since,
            until,
            after,
            ..AuditQuery::default()
        }
    }
}

pub(crate) async fn run(args: Args, project: &Project) -> Result<()> {
    let store = project.store().await?;
    match args.action {
        Action::List { filters, limit } => {
            let newest_first = filters.after.is_none();
            let mut records = store.audit(AuditQuery { limit, newest_first, ..filters.query() }).await?;
            records.sort_by_key(|record| record.seq);
            if project.json {
                return show_json(&json!({ "records": records }));
            }
            show_table(["SEQ", "TIME", "CALL", "CALLER", "TOOL", "EVENT", "RESULT"], records.into_iter().map(row))
        }
        Action::Show { call_id } => {
            let records = all_of(&*store, &call_id).await?;
            if records.is_empty() {
                bail!("the audit log has no call {call_id}");
            }
            if project.json {
                return show_json(&json!({ "records": records }));
            }
            for record in &records {
                show(format!("{:#}", json!(record)))?;
            }
            Ok(())
        }
        Action::Export { filters, format } => export::run(&*store, filters.query(), format).await,
        Action::Verify { checkpoint } => verify(&*store, checkpoint.as_deref(), project.json).await,
        Action::Checkpoint => show_json(&sound(store.verify(None, progress).await?)?.checkpoint),
    }
}

async fn all_of(store: &dyn Store, call_id: &str) -> Result<Vec<AuditRecord>> {
    let mut records = Vec::new();
    let mut next = Some(0);
    while let Some(after) = next {
        let query = AuditQuery { call_id: Some(call_id.to_owned()), after, limit: 1000, ..AuditQuery::default() };
        let page;
        (page, next) = store.whole_records(query).await?;
        records.extend(page);
    }
    Ok(records)
}

/// What a record comes to, in a few words.
pub(crate) fn gist(record: &AuditRecord) -> String {
    let decisions = record.decisions.iter().map(|decision| match record.event {
        AuditEvent::Refused => format!("({} tried to decide it)", decision.by),
        _ => format!("({} by {})", plain(&json!(decision.verdict)), decision.by),
    });
    let words = [
        record.status.map(|status| status.as_str().to_owned()),
        record.error.as_ref().map(|error| error.code.to_string()),
        record.rule.as_ref().map(|rule| format!("(rule {rule})")),
        record.lookup_for.as_ref().map(|_| "(a lookup)".to_owned()),
        record.lost.map(|lost| format!("{lost} records lost")),
        record.change.clone(),
    ];
    words.into_iter().flatten().chain(decisions).collect::<Vec<_>>().join(" ")
}

fn row(record: AuditRecord) -> [String; 7] {
    let result = gist(&record);
    let [call, caller, tool] = [record.call_id, record.caller, record.tool].map(Option::unwrap_or_default);
    [
        record.seq.unwrap_or_default().to_string(),
        format!("{:.0}", record.at),
        call,
        caller,
        tool,
        record.event.to_string(),
        result,
    ]
}

async fn verify(store: &dyn Store, file: Option<&Path>, as_json: bool) -> Result<()> {
    let checkpoint = file
        .map(|file| read_checkpoint(file).with_context(|| format!("{} is no checkpoint", file.display())))
        .transpose()?;
    let found = store.verify(checkpoint.clone(), progress).await?;
    if as_json {
        show_json(&found)?;
    }
    let Verification { records, pruned_to, is_past_checkpoint, .. } = sound(found)?;
    if is_past_checkpoint {
        bail!("the checkpoint is older than the oldest record that is kept, so it proves nothing; give a later one");
    }
    if as_json {
        return Ok(());
    }
    let pruned = if pruned_to > 0 { format!(" Retention has removed the first {pruned_to}.") } else { String::new() };
    let caveat = if checkpoint.is_some() { "" } else { " Only --checkpoint can show that the end was not cut off." };
    show(format!("The log is sound. Records: {records}.{pruned}{caveat}"))
}

fn read_checkpoint(file: &Path) -> Result<Checkpoint> {
    let text = document::read_small(file, CHECKPOINT_BYTES).map_err(|error| anyhow!("{error}"))?;
    Ok(serde_json::from_str(&text)?)
}

/// Turns a verification that found a fault into an error.
pub(crate) fn sound(found: Verification) -> Result<Verification> {
    match &found.fault {
        Some(fault) => bail!("the audit log is not as it was written: {fault}"),
        None => Ok(found),
    }
}

pub(crate) fn progress(records: u64) {
    tell(format!("{records} records so far"));
}
