//! `reach check`

use std::process::ExitCode;

use anyhow::Result;
use reach_catalog::{Loaded, Severity};
use serde_json::json;

use crate::output::{show, show_json};
use crate::project::Project;

pub(crate) fn run(project: &Project) -> Result<ExitCode> {
    let Loaded { catalog, problems } = project.load()?;
    let errors = problems.iter().filter(|problem| problem.severity == Severity::Error).count();
    if project.json {
        show_json(&json!({ "ok": catalog.is_some(), "problems": problems }))?;
    } else {
        problems.iter().try_for_each(show)?;
        let counts = format!("Errors: {errors}. Warnings: {}.", problems.len() - errors);
        show(match &catalog {
            Some(catalog) => {
                format!("{counts} Tools: {}. Callers: {}.", catalog.tools().len(), catalog.callers().len())
            }
            None => counts,
        })?;
    }
    Ok(if catalog.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
