//! How long a plan of five writes takes, against its critical path.
//!
//! `cargo bench --bench plans` takes half a minute, and stays on loopback.

#![expect(clippy::print_stdout, reason = "a benchmark's output is its result")]

mod support;

use std::time::Duration;

use anyhow::{Result, ensure};
use axum::{Json, Router};
use reqwest::Client;
use serde_json::{Value, json};
use support::{Gateway, KEY};
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep};

const ROUNDS: usize = 5;

/// Each call's seconds, and the call that it takes a value from. Run in waves, they would take six seconds.
const CALLS: [(u64, Option<&str>); 5] = [(3, None), (3, Some("2")), (1, None), (1, None), (1, None)];
const CRITICAL_PATH: Duration = Duration::from_secs(4);

async fn work(Json(arguments): Json<Value>) -> Json<Value> {
    sleep(Duration::from_secs(arguments["seconds"].as_u64().unwrap_or_default())).await;
    Json(arguments)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let receptor = format!(
        "id: api\ntype: http\nbase_url: http://{}\noperations:\n\
         - {{ id: work, method: POST, path: /work, level: execute, parameters: {{ properties: {{ seconds: {{}}, name: {{}} }} }} }}",
        listener.local_addr()?
    );
    tokio::spawn(axum::serve(listener, Router::new().route("/work", axum::routing::post(work))).into_future());
    let (gateway, client) = (Gateway::start("", &[receptor])?, Client::builder().no_proxy().build()?);

    let mut slowest = Duration::ZERO;
    for round in 1..=ROUNDS {
        let steps = CALLS.iter().enumerate().map(|(id, (seconds, source))| {
            let name = source.map_or(json!([round, id]), |source| json!({ "$from": source, "path": "$.name" }));
            json!({ "id": id.to_string(), "tool": "api__work", "arguments": { "seconds": seconds, "name": name } })
        });
        let request = client
            .post(format!("{}/v1/plans", gateway.url))
            .bearer_auth(KEY)
            .json(&json!({ "steps": steps.collect::<Vec<_>>() }));
        let started = Instant::now();
        let result: Value = request.send().await?.json().await?;
        let took = started.elapsed();
        ensure!(result["status"] == "success", "the plan failed: {result}");
        eprintln!("round {round} of {ROUNDS}: {took:.3?}");
        slowest = slowest.max(took);
    }
    println!("slowest plan: {slowest:.3?}, {:.3} times its critical path", slowest.div_duration_f64(CRITICAL_PATH));
    Ok(())
}
