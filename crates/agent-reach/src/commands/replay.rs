//! `reach replay`

mod against;
mod past;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use reach_core::text::clip;
use reach_core::{AuditEvent, AuditRecord, Feedback, HistoryQuery, Provenance, Rating, Repair, Store};
use reach_insight::{Ending, Happening, Moment, replay_timeline, timeline, with_replays};
use serde_json::{Value, json};

use crate::flags;
use crate::output::{on_one_line, show, show_json, tell};
use crate::project::Project;

const VALUE_LENGTH: usize = 300;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The id of a call, a trace or a session
    #[arg(value_name = "CALL|TRACE|SESSION", required_unless_present = "against")]
    id: Option<String>,
    /// Judge the calls anew under this settings file and the receptors beside it, and show what would change
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// Without an id, the start of the calls to judge: a moment, a day, or a length of time ago
    #[arg(long, value_name = "WHEN", default_value = "24h", value_parser = flags::past, conflicts_with = "id")]
    since: Timestamp,
    /// At most this many calls, the latest
    #[arg(long, default_value = "1000", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    limit: u32,
}

pub(crate) async fn run(args: Args, project: &Project) -> Result<()> {
    let store = project.indexed().await?;
    let latest = HistoryQuery { limit: args.limit, ..HistoryQuery::default() };
    let mut calls = match &args.id {
        Some(id) => named(&*store, id, latest).await?,
        None => store.history(HistoryQuery { since: Some(args.since), ..latest }).await?,
    };
    if calls.len() >= args.limit as usize && args.limit > 1 {
        tell(format!("These are the latest {} calls; --limit takes more.", args.limit));
    }
    // A call's own story has its replays, so one stands alone only if that call was made elsewhere.
    let is_replay = |call: &AuditRecord| call.event == AuditEvent::Replayed;
    let made_here: HashSet<Option<String>> =
        calls.iter().filter(|call| !is_replay(call)).map(|call| call.call_id.clone()).collect();
    calls.retain(|call| !is_replay(call) || !made_here.contains(&call.call_id));
    calls.sort_by_key(|call| (call.received_at, call.call_id.clone(), call.seq));
    calls.dedup_by_key(|call| call.seq);
    if let Some(config) = args.against {
        return against::run(project, config, calls).await;
    }
    let mut stories = Vec::new();
    for call in calls {
        if is_replay(&call) {
            let moments = replay_timeline(&call);
            stories.push((call, moments));
        } else if let Some(id) = &call.call_id {
            stories.extend(timeline(&*store, id).await?);
        }
    }
    if project.json {
        let stories = stories.iter().map(|(call, timeline)| json!({ "call": call, "timeline": timeline }));
        return show_json(&json!({ "calls": stories.collect::<Value>() }));
    }
    for (index, (call, moments)) in stories.iter().enumerate() {
        if index > 0 {
            show("")?;
        }
        show(on_one_line(&heading(call)))?;
        for moment in moments {
            show(format!("  {}  {}", moment.at.strftime("%T%.3f"), on_one_line(&sentence(moment))))?;
        }
    }
    Ok(())
}

/// The call with this id and those that it made; or else the calls of this trace or session, with those that it repeated.
async fn named(store: &dyn Store, id: &str, latest: HistoryQuery) -> Result<Vec<AuditRecord>> {
    if let Some((call, _)) = timeline(store, id).await? {
        let query =
            HistoryQuery { trace_id: call.trace_id.clone(), since: call.received_at, oldest_first: true, ..latest };
        let of_trace = store.history(query).await?;
        let is_its_own =
            |other: &AuditRecord| [&other.plan, &other.lookup_for, &other.fallback_for].contains(&&call.call_id);
        let own: Vec<AuditRecord> = of_trace.into_iter().filter(is_its_own).collect();
        return Ok([call].into_iter().chain(own).collect());
    }
    let mut calls = Vec::new();
    calls.extend(with_replays(store, HistoryQuery { trace_id: Some(id.to_owned()), ..latest.clone() }).await?);
    calls.extend(with_replays(store, HistoryQuery { session: Some(id.to_owned()), ..latest }).await?);
    ensure!(!calls.is_empty(), "the record has no call, trace or session `{id}`");
    Ok(calls)
}

fn heading(call: &AuditRecord) -> String {
    let parts = [
        ("", call.tool.clone()),
        ("version ", call.version.clone()),
        (if call.event == AuditEvent::Replayed { "a replay of call " } else { "call " }, call.call_id.clone()),
        ("on ", Some(call.received_at.unwrap_or(call.at).strftime("%F (UTC)").to_string())),
        ("step ", call.step.clone()),
        ("a lookup for ", call.lookup_for.clone()),
        ("a fallback for ", call.fallback_for.clone()),
        ("through ", call.chain.as_ref().map(|chain| chain.join(" -> "))),
    ];
    parts.into_iter().filter_map(|(lead, part)| Some(format!("{lead}{}", part?))).collect::<Vec<_>>().join(", ")
}

fn sentence(Moment { what, by, text, code, ms, .. }: &Moment) -> String {
    let by = by.as_deref().unwrap_or("The user");
    let said = text.as_deref().unwrap_or_default();
    let ms = ms.unwrap_or(0);
    let rule = after(" by the rule ", said);
    let reason = after(": ", said);
    match what {
        Happening::Said => format!("{by} said: {said}"),
        Happening::Chose(routing) => {
            let candidates = after(" among ", &routing.candidate_names().collect::<Vec<_>>().join("; "));
            format!("The model chose {said}{candidates}{}", after(": ", &routing.reasons.join("; ")))
        }
        Happening::Received(arguments) => format!("{by} called {said} with {}", short(arguments)),
        Happening::Repaired(repairs) => {
            let describe =
                |repair: &Repair| format!("{}: {} -> {}", repair.field, short(&repair.from), short(&repair.to));
            format!("Repaired {}", repairs.iter().map(describe).collect::<Vec<_>>().join("; "))
        }
        Happening::Asked(questions) => {
            let problems: Vec<&str> = questions.iter().map(|asked| asked.problem.as_str()).collect();
            format!("Asked for more: {}", problems.join("; "))
        }
        Happening::Traced(origins) => origins.iter().map(Provenance::sentence).collect::<Vec<_>>().join(" "),
        Happening::Authorized => format!("Allowed{rule}"),
        Happening::Held => format!("Held for approval{rule}"),
        Happening::Approved => format!("{by} approved it{reason}"),
        Happening::Rejected => format!("{by} rejected it{reason}"),
        Happening::Corrected => format!("{by} corrected its arguments"),
        Happening::Cancelled => format!("{by} cancelled it{reason}"),
        Happening::TookEffect => format!("{by} found that it took effect{reason}"),
        Happening::NoEffect => format!("{by} found that it had no effect{reason}"),
        Happening::Refused => format!("{by} tried to decide it, and may not"),
        Happening::Queued => format!("Waited {ms} ms for a place"),
        Happening::Attempt => match code {
            Some(code) => format!("An attempt ended in {code} after {ms} ms"),
            None => format!("Sent, and answered in {ms} ms"),
        },
        Happening::Waiting => "Waiting in the background".to_owned(),
        Happening::Ended(Ending::Failure { message, rule, .. }) => {
            let rule = after(" with the rule ", rule.as_deref().unwrap_or_default());
            let code = code.map(|code| code.to_string()).unwrap_or_default();
            format!("Ended {said}{rule}, {code}: {message}")
        }
        Happening::Ended(Ending::Success { result: Some(result) }) if !result.is_null() => {
            format!("Ended in {said}: {}", short(result))
        }
        Happening::Ended(Ending::Success { .. }) => format!("Ended in {said}"),
        Happening::Replayed => "A repeat got the same result, and nothing was sent".to_owned(),
        Happening::Shadow { differences } if differences.is_empty() => format!("The shadow {said} did the same"),
        Happening::Shadow { differences } => format!("The shadow {said} differed: {}", differences.join("; ")),
        Happening::Feedback(feedback) => feedback_sentence(by, feedback),
    }
}

fn feedback_sentence(by: &str, feedback: &Feedback) -> String {
    let mut told = match &feedback.reply {
        Some(reply) => format!("The agent replied: {reply}"),
        None => format!("Feedback from {by}."),
    };
    told += match feedback.verdict {
        Some(Rating::Good) => " Verdict: good",
        Some(Rating::Bad) => " Verdict: bad",
        None => "",
    };
    told += &after(". Expected: ", feedback.expected_tool.as_deref().unwrap_or_default());
    told + &after(". Comment: ", feedback.comment.as_deref().unwrap_or_default())
}

fn short(value: &Value) -> String {
    clip(&value.to_string(), VALUE_LENGTH)
}

/// `lead` and `part`, or nothing if that is empty.
fn after(lead: &str, part: &str) -> String {
    if part.is_empty() { String::new() } else { format!("{lead}{part}") }
}
