//! How long the keyword index takes to build, and a query to be answered.
//!
//! `cargo bench --bench search -- FOLDER` takes the tools and requests in `tools.jsonl` (`name`, `description`,
//! `inputSchema`) and `queries.jsonl` (`query`).

#![allow(clippy::print_stdout, reason = "the figures are the result")]

use std::fs;
use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use reach_catalog::{Caller, Catalog};
use reach_core::{Context, names};
use reach_search::Finder;
use serde_json::{Value, json};

const ROUNDS: usize = 9;

#[tokio::main]
async fn main() -> Result<()> {
    let folder = std::env::args()
        .skip(1)
        .find(|argument| !argument.starts_with('-'))
        .context("name a folder, as an absolute path")?;
    let catalog = Arc::new(catalog_of(&lines(&Path::new(&folder).join("tools.jsonl"))?)?);
    let queries = lines(&Path::new(&folder).join("queries.jsonl"))?;
    let (caller, context) = (Caller::owner(), Context::default());

    let (mut builds, mut searches) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let started = Instant::now();
        let finder = Finder::new(catalog.clone(), None);
        finder.rank(&caller, &context, "the first search builds the index").await?;
        builds.push(started.elapsed());
        for query in queries.iter().filter_map(|row| row["query"].as_str()) {
            let started = Instant::now();
            black_box(finder.rank(&caller, &context, query).await?.offers(5));
            searches.push(started.elapsed());
        }
    }
    println!("{} tools, {} queries, {ROUNDS} rounds", catalog.tools().len(), queries.len());
    println!("index: median {:.1?}", percentile(&mut builds, 50));
    println!("query: median {:.1?}, p99 {:.1?}", percentile(&mut searches, 50), percentile(&mut searches, 99));
    Ok(())
}

fn lines(file: &Path) -> Result<Vec<Value>> {
    let text = fs::read_to_string(file).with_context(|| file.display().to_string())?;
    text.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
}

fn catalog_of(tools: &[Value]) -> Result<Catalog> {
    let operation = |tool: &Value| {
        let id = names::shorten(tool["name"].as_str().unwrap_or_default(), 60);
        json!({ "id": id, "method": "POST", "path": "/", "description": tool["description"], "parameters": tool["inputSchema"] })
    };
    let operations: Value = tools.iter().map(operation).collect();
    let project = tempfile::tempdir()?;
    fs::create_dir(project.path().join("receptors"))?;
    fs::write(project.path().join("reach.yaml"), "version: 1")?;
    let receptor = json!({ "id": "t", "type": "http", "base_url": "http://127.0.0.1:9", "operations": operations });
    fs::write(project.path().join("receptors/t.yaml"), receptor.to_string())?;
    let loaded = Catalog::load(&project.path().join("reach.yaml"), reach_links::TYPES, &Default::default());
    loaded.catalog.with_context(|| format!("the tools have errors, such as {:?}", loaded.problems.first()))
}

fn percentile(times: &mut [Duration], percent: usize) -> Duration {
    times.sort();
    times.get(times.len() * percent / 100).copied().unwrap_or_default()
}
