//! `reach check`

use std::process::ExitCode;

use anyhow::Result;
use reach_catalog::{Catalog, Loaded, Severity};
use reach_core::{Clock, SystemClock};
use reach_engine::rehearse_case;
use serde_json::json;

use crate::output::{show, show_json};
use crate::project::Project;

pub(crate) async fn run(project: &Project) -> Result<ExitCode> {
    let Loaded { catalog, mut problems, .. } = project.load().await?;
    let (cases, unreadable) = Catalog::cases_of(&project.config);
    problems.extend(unreadable);
    problems.extend(catalog.iter().flat_map(reach_search::review));
    let mut passed = 0;
    if let Some(catalog) = &catalog {
        for case in cases {
            let place = case.place.clone();
            match rehearse_case(catalog, case, SystemClock.now()).await {
                Ok(()) => passed += 1,
                Err(why) => problems.push(place.problem(Severity::Error, why)),
            }
        }
    }

    let errors = problems.iter().filter(|problem| problem.severity == Severity::Error).count();
    if project.json {
        show_json(&json!({ "ok": errors == 0, "problems": problems, "cases_passed": passed }))?;
    } else {
        for problem in &problems {
            show(problem)?;
        }
        let sizes = catalog.map(|catalog| {
            format!(" Tools: {}. Callers: {}. Cases passed: {passed}.", catalog.tools().len(), catalog.callers().len())
        });
        show(format!("Errors: {errors}. Warnings: {}.{}", problems.len() - errors, sizes.unwrap_or_default()))?;
    }
    Ok(if errors == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
