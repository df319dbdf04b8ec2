//! `reach replay`

mod against;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use reach_core::json::plain;
use reach_core::text::clip;
use reach_core::{AuditEvent, AuditRecord, HistoryQuery, Store};
use reach_insight::{Moment, replay_timeline, timeline, with_replays};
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

fn sentence(Moment { kind, by, text, code, ms, data, .. }: &Moment) -> String {
    let by = by.as_deref().unwrap_or("The user");
    let said = text.as_deref().unwrap_or_default();
    let ms = ms.unwrap_or(0);
    let short = |value: &Value| clip(&value.to_string(), VALUE_LENGTH);
    let each = |list: &Value, told: &dyn Fn(&Value) -> String| {
        list.as_array().into_iter().flatten().map(told).collect::<Vec<_>>().join("; ")
    };
    let after = |lead: &str, part: Option<&str>| {
        part.filter(|part| !part.is_empty()).map(|part| format!("{lead}{part}")).unwrap_or_default()
    };
    let rule = after(" by the rule ", text.as_deref());
    let reason = after(": ", text.as_deref());
    match kind.as_str() {
        "said" => format!("{by} said: {said}"),
        "chose" => {
            let candidates = each(&data["candidates"], &|candidate| plain(candidate.get("name").unwrap_or(candidate)));
            format!(
                "The model chose {said}{}{}",
                after(" among ", Some(&candidates)),
                after(": ", Some(&each(&data["reasons"], &plain)))
            )
        }
        "received" => format!("{by} called {said} with {}", short(data)),
        "repaired" => {
            let describe = |repair: &Value| {
                format!("{}: {} -> {}", plain(&repair["field"]), short(&repair["from"]), short(&repair["to"]))
            };
            format!("Repaired {}", each(data, &describe))
        }
        "asked" => format!("Asked for more: {}", each(data, &|asked| plain(&asked["problem"]))),
        "authorized" => format!("Allowed{rule}"),
        "held" => format!("Held for approval{rule}"),
        "took_effect" => format!("{by} found that it took effect{reason}"),
        "no_effect" => format!("{by} found that it had no effect{reason}"),
        "refused" => format!("{by} tried to decide it, and may not"),
        "queued" => format!("Waited {ms} ms for a place"),
        "attempt" => match code {
            Some(code) => format!("An attempt ended in {code} after {ms} ms"),
            None => format!("Sent, and answered in {ms} ms"),
        },
        "waiting" => "Waiting in the background".to_owned(),
        "ended" => match code {
            Some(code) => format!(
                "Ended {said}{}, {code}: {}",
                after(" with the rule ", data["rule"].as_str()),
                plain(&data["message"])
            ),
            None if data["result"].is_null() => format!("Ended in {said}"),
            None => format!("Ended in {said}: {}", short(&data["result"])),
        },
        "replayed" => "A repeat got the same result, and nothing was sent".to_owned(),
        "shadow" if data["differences"] == json!([]) => format!("The shadow {said} did the same"),
        "shadow" => format!("The shadow {said} differed: {}", each(&data["differences"], &plain)),
        "feedback" => {
            let rest = [(" Verdict: ", "verdict"), (". Expected: ", "expected_tool"), (". Comment: ", "comment")];
            let mut told = match text {
                Some(reply) => format!("The agent replied: {reply}"),
                None => format!("Feedback from {by}."),
            };
            for (lead, key) in rest {
                told += &after(lead, data[key].as_str());
            }
            told
        }
        verdict => format!("{by} {verdict} it{reason}"),
    }
}
