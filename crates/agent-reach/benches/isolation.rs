//! How a healthy receptor's latency changes when the receptor beside it hangs under load.
//!
//! `cargo bench --bench isolation` takes about five minutes, and stays on loopback.

#![expect(clippy::print_stdout, reason = "a benchmark's output is its result")]

mod support;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::{Json, Router};
use reqwest::Client;
use serde_json::{Value, json};
use support::{Gateway, KEY};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval};

const CALLS_A_SECOND: u32 = 250;
const SECONDS: u32 = 15;
const ROUNDS: usize = 5;

/// The neighbour's path and further keys in each case. The first is the baseline.
const CASES: [(&str, &str, &str); 3] =
    [("healthy", "ok", ""), ("hanging", "hang", ""), ("hanging, no breaker or loop guard", "hang", "breaker: false")];

impl Gateway {
    fn with_neighbour(upstream: &str, path: &str, keys: &str) -> Result<Self> {
        let receptors = [("healthy", "ok", ""), ("neighbour", path, keys)].map(|(id, path, keys)| {
            let rest = format!("path: /{path}, parameters: {{ properties: {{ n: {{}} }} }}");
            format!(
                "id: {id}\ntype: http\nbase_url: {upstream}\ntimeout: fast\n{keys}\noperations:\n\
                 - {{ id: read, method: GET, {rest} }}\n- {{ id: write, method: POST, level: execute, {rest} }}"
            )
        });
        Self::start(if keys.is_empty() { "" } else { "loop_guard: false" }, &receptors)
    }

    /// Calls at a fixed rate, whether or not earlier calls have ended. One call in five is a write.
    async fn load(&self, receptor: &str) -> Result<Vec<(String, Duration)>> {
        let (client, mut calls) = (Client::builder().no_proxy().build()?, JoinSet::new());
        let mut ticks = interval(Duration::from_secs(1) / CALLS_A_SECOND);
        for n in 0..CALLS_A_SECOND * SECONDS {
            let tool = format!("{receptor}__{}", if n % 5 == 0 { "write" } else { "read" });
            let request = client
                .post(format!("{}/v1/calls", self.url))
                .bearer_auth(KEY)
                .json(&json!({ "tool": tool, "arguments": { "n": n } }));
            ticks.tick().await;
            let started = Instant::now();
            calls.spawn(async move {
                let result: Value = request.send().await?.json().await?;
                let gist = result["error"]["code"].as_str().or(result["status"].as_str()).context("no result")?;
                anyhow::Ok((gist.to_owned(), started.elapsed()))
            });
        }
        calls.join_all().await.into_iter().collect()
    }
}

fn quantile(mut times: Vec<Duration>, percent: usize) -> Duration {
    times.sort();
    times[times.len() * percent / 100]
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let upstream = format!("http://{}", listener.local_addr()?);
    let routes = Router::new()
        .route("/ok", axum::routing::any(Json(json!({ "ok": true }))))
        .route("/hang", axum::routing::any(std::future::pending::<()>));
    tokio::spawn(axum::serve(listener, routes).into_future());

    let mut p99s = CASES.map(|_| Vec::new());
    for round in 1..=ROUNDS {
        for ((name, path, keys), p99s) in CASES.into_iter().zip(&mut p99s) {
            let gateway = Gateway::with_neighbour(&upstream, path, keys)?;
            let (healthy, neighbour) = tokio::try_join!(gateway.load("healthy"), gateway.load("neighbour"))?;
            ensure!(healthy.iter().all(|(gist, _)| gist == "success"), "a call of the healthy receptor failed");
            let mut ends = BTreeMap::<_, u32>::new();
            neighbour.into_iter().for_each(|(gist, _)| *ends.entry(gist).or_default() += 1);
            let p99 = quantile(healthy.into_iter().map(|(_, time)| time).collect(), 99);
            eprintln!("round {round} of {ROUNDS}, neighbour {name}: p99 {p99:.2?}; the neighbour's calls: {ends:?}");
            p99s.push(p99);
        }
    }
    let medians = p99s.map(|p99s| quantile(p99s, 50));
    for ((name, ..), p99) in CASES.iter().zip(medians) {
        println!("neighbour {name}: p99 {p99:.2?}, {:.2} times the first", p99.div_duration_f64(medians[0]));
    }
    Ok(())
}
