//! How long the console's pages and `reach score` take with a million calls in the record.
//!
//! `cargo bench --bench console` takes three minutes and 1 GB of temporary files, and stays on loopback.

#![expect(clippy::print_stdout, reason = "a benchmark's output is its result")]

mod support;

use std::process::Command;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use reach_core::{
    Advice, AuditLog, AuditRecord, Call, Calls, Clock, Code, Context, Effort, Event, Failure, Message, Outcome,
    SystemClock, Try,
};
use reach_store::Sqlite;
use reqwest::{Client, header};
use serde_json::{Value, json};
use support::{Gateway, KEY};
use tokio::time::Instant;

const CALLS: u32 = 1_000_000;
const BATCH: u32 = 10_000;
const TOOLS: u32 = 200;
const HELD: u32 = 50;
const MONTH: Duration = Duration::from_secs(30 * 86_400);
const ROUNDS: usize = 5;
const SCENES: [&str; 4] = ["orders", "refunds", "tickets", "stock"];
const CODES: [Code; 4] = [Code::Timeout, Code::UpstreamError, Code::InvalidArguments, Code::Forbidden];

/// One call in ten does not succeed, and a few tools get most of them.
fn record(number: u32, start: Timestamp, random: &mut fastrand::Rng) -> AuditRecord {
    let (at, ms) = (start + MONTH / CALLS * number, 5 << random.u32(..6) | random.u64(..5));
    let code = random.choice(CODES).filter(|_| random.u32(..10) == 0);
    let outcome = code.map_or_else(
        || Outcome { data: json!({ "order_id": number, "state": "paid", "total": 129 }).into(), ..Outcome::default() },
        |code| Failure::new(code, Message::text("It did not work."), Advice::TryAgain).into(),
    );
    let context = Context {
        user: Some(format!("user-{}", random.u32(..50_000))),
        session: Some(format!("chat-{}", number / 5)),
        scene: random.choice(SCENES).map(str::to_owned),
        ..Context::default()
    };
    let mut call = Call {
        id: format!("call-{number:08}"),
        trace_id: format!("{number:032x}"),
        tool: format!("api__t{}", (random.f64().powi(3) * f64::from(TOOLS)) as u32),
        tool_version: Some("0".to_owned()),
        receptor: Some("api".to_owned()),
        caller: "bot".to_owned(),
        context,
        received_at: at,
        arguments: json!({ "order_id": number }),
        effort: Effort { attempts: 1, has_left: true, tries: vec![Try { at, ms, code }], queued_ms: 0 },
        ..Call::default()
    };
    _ = call.apply(Event::finish(Outcome { cost_ms: ms, ..outcome }), at);
    AuditRecord::of(&call, at, 4096)
}

async fn fill(gateway: &Gateway, client: &Client) -> Result<()> {
    let store = Sqlite::open(&gateway.folder.path().join(".reach"), None)?;
    let (start, mut random) = (SystemClock.now() - MONTH, fastrand::Rng::with_seed(1));
    for first in (0..CALLS).step_by(BATCH as usize) {
        store
            .append(Vec::new(), (first..first + BATCH).map(|number| record(number, start, &mut random)).collect())
            .await?;
        store.index(|_| {}).await?;
        if (first + BATCH).is_multiple_of(CALLS / 10) {
            eprintln!("recorded {} of {CALLS} calls", first + BATCH);
        }
    }
    for number in 0..HELD {
        let refund = json!({ "tool": "api__refund", "arguments": { "order_id": number } });
        client
            .post(format!("{}/v1/calls", gateway.url))
            .bearer_auth(KEY)
            .json(&refund)
            .send()
            .await?
            .error_for_status()?;
    }
    Ok(())
}

/// Each page, and what it asks for at once.
fn pages() -> Vec<(String, Vec<String>)> {
    let by_period = ["1h", "24h", "7d", "30d"].into_iter().flat_map(|period| {
        [
            (
                format!("overview, {period}"),
                vec![format!("overview?period={period}"), format!("findings?period={period}")],
            ),
            (format!("tools, {period}"), vec![format!("tools?period={period}")]),
            (format!("one tool, {period}"), vec![format!("tools/api__t0?period={period}")]),
        ]
    });
    let filters = [
        "",
        "status=failed",
        "user=user-7",
        "session=chat-7",
        "caller=nobody",
        "status=unknown",
        "tool=api__t0&scene=none",
        "before=1000",
    ];
    let calls = filters.map(|filter| (format!("calls?{filter}"), vec![format!("calls?period=30d&{filter}")]));
    let others = [("one call", "calls/call-00500000"), ("approvals", "inbox"), ("playground", "callers")];
    by_period.chain(calls).chain(others.map(|(page, path)| (page.to_owned(), vec![path.to_owned()]))).collect()
}

async fn slowest(mut work: impl AsyncFnMut() -> Result<()>) -> Result<Duration> {
    let mut slowest = Duration::ZERO;
    for _ in 0..ROUNDS {
        let started = Instant::now();
        work().await?;
        slowest = slowest.max(started.elapsed());
    }
    Ok(slowest)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let reads: String =
        (0..TOOLS).map(|number| format!("- {{ id: t{number}, method: GET, path: /{number} }}\n")).collect();
    let receptor = format!(
        "id: api\ntype: http\nbase_url: http://127.0.0.1:9\noperations:\n{reads}\
         - {{ id: refund, method: POST, path: /refunds, parameters: {{ properties: {{ order_id: {{}} }} }} }}"
    );
    let scenes = SCENES.map(|scene| format!("{scene}: {{ tools: ['*'] }}")).join(", ");
    let lead = format!("lead: {{ key: {{ sha256: '{}' }}, roles: [operations] }}", reach_catalog::key_digest("lead"));
    let gateway = Gateway::start(&format!("people: {{ {lead} }}\nscenes: {{ {scenes} }}"), &[receptor])?;
    let (client, api) = (Client::builder().no_proxy().build()?, format!("{}/console/api", gateway.url));
    fill(&gateway, &client).await?;

    let signed_in =
        client.post(format!("{api}/session")).header("reach-csrf", "-").json(&json!({ "key": "lead" })).send().await?;
    let cookie = signed_in
        .headers()
        .get(header::SET_COOKIE)
        .context("no cookie")?
        .to_str()?
        .split(';')
        .next()
        .unwrap_or_default();
    let ask = async |path: &String| {
        client
            .get(format!("{api}/{path}"))
            .header(header::COOKIE, cookie)
            .send()
            .await?
            .error_for_status()?
            .bytes()
            .await
    };
    println!("slowest of {ROUNDS}:");
    for (page, paths) in pages() {
        let took = slowest(async || Ok(try_join_all(paths.iter().map(&ask)).await.map(drop)?)).await?;
        println!("{:>5} ms  {page}", took.as_millis());
    }
    let score = async || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_reach"));
        let output = command
            .args(["score", "--json", "--since", "31d"])
            .current_dir(gateway.folder.path())
            .env("KEY", KEY)
            .output()?;
        let calls = serde_json::from_slice::<Value>(&output.stdout)?["calls"].clone();
        ensure!(calls == CALLS, "the score counts {calls} calls");
        Ok(())
    };
    println!("{:>5} ms  reach score --since 31d", slowest(score).await?.as_millis());
    Ok(())
}
