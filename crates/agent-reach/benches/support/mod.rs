//! A gateway in a process of its own.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::TempDir;

#[allow(dead_code, reason = "some benchmarks have callers of their own")]
pub(crate) const KEY: &str = "bench";

pub(crate) struct Gateway {
    process: Child,
    pub(crate) url: String,
    #[allow(dead_code, reason = "only some benchmarks look into it")]
    pub(crate) folder: TempDir,
}

impl Gateway {
    /// One with these further settings and these receptors, whose one agent may call all.
    pub(crate) fn start(settings: &str, receptors: &[String]) -> Result<Self> {
        let folder = TempDir::new()?;
        let settings = format!(
            "version: 1\nlisten: 127.0.0.1:0\nagents: {{ bot: {{ key: {{ env: KEY }}, roles: [all] }} }}\n\
             roles: {{ all: {{ allow: ['*'] }}, operations: {{ approve: ['*'], admin: true }} }}\n{settings}"
        );
        fs::write(folder.path().join("reach.yaml"), settings)?;
        fs::create_dir(folder.path().join("receptors"))?;
        for (number, receptor) in receptors.iter().enumerate() {
            fs::write(folder.path().join(format!("receptors/{number}.yaml")), receptor)?;
        }
        let mut command = Command::new(env!("CARGO_BIN_EXE_reach"));
        command.args(["serve", "--json"]).current_dir(folder.path()).env("KEY", KEY);
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let ready =
            BufReader::new(process.stdout.take().context("no stdout")?).lines().next().context("no start")??;
        let address = serde_json::from_str::<Value>(&ready)?["listen"].as_str().context("no address")?.to_owned();
        Ok(Self { process, url: format!("http://{address}"), folder })
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
