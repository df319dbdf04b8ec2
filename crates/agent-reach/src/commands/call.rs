//! `reach call`

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use reach_core::{ActionRequest, Context, json};
use reach_engine::Engine;
use serde_json::Value;

use crate::output::show_result;
use crate::project::{Project, Warnings, caller_named};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The tool's name
    tool: String,
    /// The arguments, as a JSON object
    #[arg(long, value_name = "JSON", default_value = "{}")]
    args: String,
    /// The agent or person who makes the call
    #[arg(long = "as", value_name = "CALLER")]
    caller: String,
    /// The context, as a JSON object: user, locale, timezone and so on
    #[arg(long, value_name = "JSON")]
    context: Option<String>,
    /// A write with a key that was used before gets the first result, and is not sent again
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
}

pub(crate) async fn run(args: Args, project: &Project) -> Result<ExitCode> {
    let arguments: Value = serde_json::from_str(&args.args).context("--args is not valid JSON")?;
    let context: Option<Context> =
        args.context.map(|text| serde_json::from_str(&text)).transpose().context("--context cannot be read")?;
    let catalog = project.catalog(Warnings::Hide)?;
    let (caller, depth) = (caller_named(&catalog, &args.caller)?, catalog.settings.limits.depth);
    if json::depth(&arguments) > depth {
        bail!("--args is nested deeper than the limit of {depth} (`limits.depth`)");
    }
    let request = ActionRequest { tool: args.tool, arguments, idempotency_key: args.idempotency_key, context };
    project
        .with_engine(catalog, async |engine: &Arc<Engine>| {
            show_result(&engine.call(&caller, request).await, project.json)
        })
        .await
}
