//! `reach schema`

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use clap::ValueEnum;
use reach_catalog::{Catalog, json_schema};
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
    fn file_name(self) -> &'static str {
        match self {
            Self::Settings => "settings.json",
            Self::Receptor => "receptor.json",
            Self::Cases => "cases.json",
        }
    }

    fn schema(self) -> String {
        let schema = match self {
            Self::Settings => json_schema::settings(),
            Self::Receptor => json_schema::receptor(reach_links::TYPES),
            Self::Cases => json_schema::cases(),
        };
        format!("{schema:#}\n")
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    Ok(io::stdout().write_all(args.kind.schema().as_bytes())?)
}

/// Puts this version's schemas where the first line of each YAML file tells an editor to look.
pub(crate) fn write_all(config: &Path) -> Result<()> {
    let folder = Catalog::folder_of(config).join(SCHEMA_FOLDER);
    let cannot_write = || format!("cannot write to {}", folder.display());
    fs::create_dir_all(&folder).with_context(cannot_write)?;
    for kind in Kind::value_variants() {
        fs::write(folder.join(kind.file_name()), kind.schema()).with_context(cannot_write)?;
    }
    Ok(())
}
