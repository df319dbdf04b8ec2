//! A quiet tenant's latency, alone and beside one that sends ten times what the tool can take.
//!
//! `cargo bench --bench tenants` takes two minutes, and stays on loopback.

#![expect(clippy::print_stdout, reason = "a benchmark's output is its result")]

mod support;

use std::time::Duration;

use anyhow::{Result, ensure};
use axum::{Json, Router};
use reqwest::Client;
use serde_json::{Value, json};
use support::Gateway;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, sleep};

const PLACES: u32 = 10;

/// Each call takes the upstream from 40 to 60 ms, so the tool's places serve 200 a second.
const CAPACITY: u32 = 200;
const QUIET: u32 = 20;
const SECONDS: u32 = 10;
const ROUNDS: usize = 3;

/// The tenants of the two agents in each case, and how many calls a second the noisy one sends.
const CASES: [(&str, [&str; 2], u32); 3] = [
    ("alone", ["a", "b"], 0),
    ("beside a noisy tenant", ["a", "b"], 10 * CAPACITY),
    ("in one tenant with the noise", ["a", "a"], 10 * CAPACITY),
];

async fn work() -> Json<Value> {
    sleep(Duration::from_millis(fastrand::u64(40..=60))).await;
    Json(json!({ "ok": true }))
}

/// Calls at a fixed rate, whether or not earlier calls have ended, and gives the times of those that succeed.
async fn load(gateway: &Gateway, key: &str, rate: u32) -> Result<Vec<Duration>> {
    let (client, mut calls) = (Client::builder().no_proxy().build()?, JoinSet::new());
    let mut ticks = interval(Duration::from_secs(1) / rate.max(1));
    for _ in 0..rate * SECONDS {
        let request =
            client.post(format!("{}/v1/calls", gateway.url)).bearer_auth(key).json(&json!({ "tool": "api__get" }));
        ticks.tick().await;
        let started = Instant::now();
        calls.spawn(async move {
            anyhow::Ok((request.send().await?.json::<Value>().await?["status"] == "success").then(|| started.elapsed()))
        });
    }
    calls.join_all().await.into_iter().filter_map(Result::transpose).collect()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let receptor = format!(
        "id: api\ntype: http\nbase_url: http://{}\nconcurrency: {PLACES}\noperations: [{{ id: get, method: GET, path: /work }}]",
        listener.local_addr()?
    );
    tokio::spawn(axum::serve(listener, Router::new().route("/work", axum::routing::get(work))).into_future());
    for (name, tenants, noise) in CASES {
        let callers = ["quiet", "noisy"].iter().zip(tenants).map(|(key, tenant)| {
            format!(
                "{key}: {{ key: {{ sha256: '{}' }}, roles: [all], tenant: {tenant} }}",
                reach_catalog::key_digest(key)
            )
        });
        let settings =
            format!("tenants: {{ a: {{}}, b: {{}} }}\npeople: {{ {} }}", callers.collect::<Vec<_>>().join(", "));
        let (mut times, mut served) = (Vec::new(), 0);
        for round in 1..=ROUNDS {
            eprintln!("{name}: round {round} of {ROUNDS}");
            let gateway = Gateway::start(&settings, std::slice::from_ref(&receptor))?;
            let (quiet, noisy) = tokio::try_join!(load(&gateway, "quiet", QUIET), load(&gateway, "noisy", noise))?;
            times.extend(quiet);
            served += noisy.len();
        }
        ensure!(!times.is_empty(), "no quiet call succeeded");
        times.sort();
        let (p95, sent) = (times[times.len() * 95 / 100], (QUIET * SECONDS) as usize * ROUNDS);
        println!("{name}: p95 {p95:.1?}; {} of {sent} quiet calls succeeded, and {served} noisy ones", times.len());
    }
    Ok(())
}
