//! `reach schema`

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use clap::ValueEnum;
use reach_catalog::Catalog;
use reach_links::import::SCHEMA_FOLDER;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The kind of file
    kind: Kind,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// reach.yaml
    Settings,
    /// A file in receptors/
    Receptor,
    /// A file in cases/
    Cases,
}

impl Kind {
    /// Its file's name, and its text.
    fn schema(self) -> (&'static str, &'static str) {
        match self {
            Self::Settings => ("settings.json", include_str!("../../schemas/settings.json")),
            Self::Receptor => ("receptor.json", include_str!("../../schemas/receptor.json")),
            Self::Cases => ("cases.json", include_str!("../../schemas/cases.json")),
        }
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    Ok(io::stdout().write_all(args.kind.schema().1.as_bytes())?)
}

/// Puts this version's schemas where the first line of each YAML file tells an editor to look.
pub(crate) fn write_all(config: &Path) -> Result<()> {
    let folder = Catalog::folder_of(config).join(SCHEMA_FOLDER);
    let write = |(name, text)| fs::write(folder.join::<&str>(name), text);
    fs::create_dir_all(&folder)
        .and_then(|()| Kind::value_variants().iter().map(|kind| kind.schema()).try_for_each(write))
        .with_context(|| format!("cannot write to {}", folder.display()))
}
