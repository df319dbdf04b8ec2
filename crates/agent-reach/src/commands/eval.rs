//! `reach eval`

mod report;
mod requests;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use reach_catalog::Offer;
use reach_server::{DEFAULT_HITS, Format};

use crate::output::{show_json, tell};
use crate::project::{Project, Warnings};
use crate::viewpoint::{self, Viewpoint};
use report::{Report, Trial};

const PROGRESS_EVERY: usize = 200;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Requests with `query` and `expected`, as .jsonl, .csv or .yaml
    file: PathBuf,
    #[command(flatten)]
    viewpoint: viewpoint::Flags,
}

pub(crate) async fn run(args: &Args, project: &Project) -> Result<()> {
    let catalog = Arc::new(project.catalog(Warnings::Hide).await?);
    let viewpoint = Viewpoint::new(&args.viewpoint, &catalog)?;
    let offers = viewpoint.access(&catalog)?.offers();
    let requests = requests::read(&args.file, catalog.settings.limits.document, &offers)
        .with_context(|| format!("{} cannot be used", args.file.display()))?;
    let finder = project.finder(catalog.clone()).await?;

    let mut trials = Vec::new();
    for request in &requests {
        let ranking =
            finder.rank(&viewpoint.caller, &viewpoint.context, &request.query).await.context(request.place.clone())?;
        if ranking.warning.is_some() {
            bail!("the embedding model failed, so the figures would be those of keywords alone");
        }
        let (found, hits): (Vec<Offer<'_>>, Vec<_>) = ranking.offers(DEFAULT_HITS).into_iter().unzip();
        // A group counts by its best member, unless the request expects the group as such.
        let names = hits.iter().map(|hit| {
            let is_expected = request.expected.iter().any(|name| name == hit.name);
            if is_expected { hit.name } else { hit.tool.name.as_str() }
        });
        trials.push(Trial {
            expected: &request.expected,
            found: names.collect(),
            relevance: ranking.best_relevance(),
            tokens: tokens(&found),
        });
        if trials.len().is_multiple_of(PROGRESS_EVERY) {
            tell(format!("Scored {} of {} requests.", trials.len(), requests.len()));
        }
    }
    let report = Report::of(&trials, offers.len(), tokens(&offers), catalog.search.fits);
    if project.json { show_json(&report) } else { report.show() }
}

/// Estimates the tokens of `offers`, since every vendor counts differently: four ASCII characters to a token,
/// and any other character one.
fn tokens(offers: &[Offer<'_>]) -> usize {
    let quarters = |offer| {
        Format::Anthropic.describe(offer).to_string().chars().map(|c| if c.is_ascii() { 1 } else { 4 }).sum::<usize>()
    };
    offers.iter().map(quarters).sum::<usize>().div_ceil(4)
}
