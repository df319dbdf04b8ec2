//! `reach tools`

use anyhow::Result;
use reach_catalog::Offer;
use reach_core::text::clip;
use reach_engine::rollouts::Rollouts;
use reach_server::Format;

use crate::output::{show_json, show_table};
use crate::project::{Project, Warnings};
use crate::viewpoint::{self, Viewpoint};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print JSON in the form of mcp, openai, anthropic or gemini
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    viewpoint: viewpoint::Flags,
}

pub(crate) async fn run(args: &Args, project: &Project) -> Result<()> {
    let catalog = project.catalog(Warnings::Show).await?;
    let viewpoint = Viewpoint::new(&args.viewpoint, &catalog)?;
    let rollouts = match project.store_if_any().await {
        Some(store) => Rollouts::read(&*store).await?,
        None => Rollouts::default(),
    };
    let offers = rollouts.offers(viewpoint.access(&catalog)?, &viewpoint.caller, &viewpoint.context);
    if let Some(format) = args.format.or(project.json.then_some(Format::Mcp)) {
        return show_json(&format.list(&offers));
    }
    let level = |offer: &Offer<'_>| if let Offer::Tool(tool) = offer { tool.level.as_str() } else { "(a group)" };
    let rows = offers.iter().map(|offer| [offer.name().to_owned(), level(offer).to_owned(), gist(offer)]);
    show_table(["TOOL", "LEVEL", "DESCRIPTION"], rows)
}

pub(crate) fn gist(offer: &Offer<'_>) -> String {
    let wording = match offer {
        Offer::Tool(tool) => &tool.wording,
        Offer::Group(group, _) => &group.wording,
    };
    clip(wording.claims().flat_map(str::lines).next().unwrap_or_default(), 70)
}
