//! How a healthy receptor's latency changes when the receptor beside it hangs under load.
//!
//! `cargo bench --bench isolation` takes about five minutes, and stays on loopback.

#![expect(clippy::print_stdout, reason = "a benchmark's output is its result")]

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::{Json, Router};
use reqwest::Client;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval};

const CALLS_A_SECOND: u32 = 250;
const SECONDS: u32 = 15;
const ROUNDS: usize = 5;
const KEY: &str = "bench";

/// The neighbour's path and further keys in each case. The first is the baseline.
const CASES: [(&str, &str, &str); 3] =
    [("healthy", "ok", ""), ("hanging", "hang", ""), ("hanging, no breaker or loop guard", "hang", "breaker: false")];

struct Gateway {
    process: Child,
    url: String,
    _folder: TempDir,
}

impl Gateway {
    fn start(upstream: &str, path: &str, keys: &str) -> Result<Self> {
        let folder = TempDir::new()?;
        let settings = format!(
            "version: 1\nlisten: 127.0.0.1:0\nagents: {{ bot: {{ key: {{ env: KEY }}, roles: [all] }} }}\n\
             roles: {{ all: {{ allow: ['*'] }} }}\nloop_guard: {}",
            if keys.is_empty() { "{}" } else { "false" }
        );
        fs::write(folder.path().join("reach.yaml"), settings)?;
        fs::create_dir(folder.path().join("receptors"))?;
        for (id, path, keys) in [("healthy", "ok", ""), ("neighbour", path, keys)] {
            let rest = format!("path: /{path}, parameters: {{ properties: {{ n: {{}} }} }}");
            let receptor = format!(
                "id: {id}\ntype: http\nbase_url: {upstream}\ntimeout: fast\n{keys}\noperations:\n\
                 - {{ id: read, method: GET, {rest} }}\n- {{ id: write, method: POST, level: execute, {rest} }}"
            );
            fs::write(folder.path().join(format!("receptors/{id}.yaml")), receptor)?;
        }
        let mut command = Command::new(env!("CARGO_BIN_EXE_reach"));
        command.args(["serve", "--json"]).current_dir(folder.path()).env("KEY", KEY);
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let ready =
            BufReader::new(process.stdout.take().context("no stdout")?).lines().next().context("no start")??;
        let address = serde_json::from_str::<Value>(&ready)?["listen"].as_str().context("no address")?.to_owned();
        Ok(Self { process, url: format!("http://{address}/v1/calls"), _folder: folder })
    }

    /// Calls at a fixed rate, whether or not earlier calls have ended. One call in five is a write.
    async fn load(&self, receptor: &str) -> Result<Vec<(String, Duration)>> {
        let (client, mut calls) = (Client::builder().no_proxy().build()?, JoinSet::new());
        let mut ticks = interval(Duration::from_secs(1) / CALLS_A_SECOND);
        for n in 0..CALLS_A_SECOND * SECONDS {
            let tool = format!("{receptor}__{}", if n % 5 == 0 { "write" } else { "read" });
            let request =
                client.post(&self.url).bearer_auth(KEY).json(&json!({ "tool": tool, "arguments": { "n": n } }));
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

impl Drop for Gateway {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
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
            let gateway = Gateway::start(&upstream, path, keys)?;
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
