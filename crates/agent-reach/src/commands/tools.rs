//! `reach tools`

use anyhow::{Result, anyhow};
use reach_core::Context;
use reach_core::text::clip;
use reach_policy::Access;
use reach_server::Format;

use crate::output::{show_json, show_table};
use crate::project::{Project, Warnings, caller_named};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print JSON in the form of mcp, openai, anthropic or gemini
    #[arg(long)]
    format: Option<Format>,
    /// Only the tools that this agent or person may use
    #[arg(long = "as", value_name = "CALLER")]
    caller: Option<String>,
    /// Only the tools of this scene
    #[arg(long)]
    scene: Option<String>,
}

pub(crate) async fn run(args: &Args, project: &Project) -> Result<()> {
    let (catalog, context) = (project.catalog(Warnings::Show).await?, Context::default());
    let caller = args.caller.as_ref().map(|name| caller_named(&catalog, name)).transpose()?;
    let access = caller
        .as_ref()
        .map(|caller| Access::new(&catalog, caller, &context))
        .transpose()
        .map_err(|failure| anyhow!(failure.message))?;
    let scene = args
        .scene
        .as_ref()
        .map(|name| catalog.scene(name).ok_or_else(|| anyhow!("there is no scene `{name}`")))
        .transpose()?;
    let tools = catalog.tools().filter(|tool| {
        access.is_none_or(|access| access.may_call(tool)) && scene.is_none_or(|scene| scene.cover(tool))
    });
    if let Some(format) = args.format.or(project.json.then_some(Format::Mcp)) {
        return show_json(&format.list(tools));
    }
    let rows = tools.map(|tool| {
        [
            tool.name.clone(),
            tool.level.as_str().to_owned(),
            clip(tool.description.lines().next().unwrap_or_default(), 70),
        ]
    });
    show_table(["TOOL", "LEVEL", "DESCRIPTION"], rows)
}
