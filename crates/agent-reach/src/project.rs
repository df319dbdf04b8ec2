//! The project folder that a command works in.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use reach_catalog::{Caller, Catalog, Loaded, Severity};
use reach_core::text::nearest;
use reach_core::{Store, SystemClock};
use reach_engine::Engine;
use reach_store::Sqlite;

use crate::output;

const STATE_FOLDER: &str = ".reach";

pub(crate) const KEY_VARIABLE: &str = "REACH_KEY";

pub(crate) struct Project {
    pub(crate) config: PathBuf,
    /// Whether output is for scripts.
    pub(crate) json: bool,
}

/// Whether a command passes on warnings, which those who only look at the record have no use for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Warnings {
    Show,
    Hide,
}

impl Project {
    pub(crate) fn load(&self) -> Result<Loaded> {
        self.must_exist()?;
        Ok(Catalog::load(&self.config, reach_links::TYPES))
    }

    pub(crate) fn catalog(&self, warnings: Warnings) -> Result<Catalog> {
        let Loaded { catalog, problems } = self.load()?;
        let shown = problems.iter().filter(|problem| warnings == Warnings::Show || problem.severity == Severity::Error);
        shown.for_each(output::tell);
        catalog.context("the project's settings have errors")
    }

    pub(crate) fn store(&self) -> Result<Arc<dyn Store>> {
        self.must_exist()?;
        Ok(Arc::new(Sqlite::open(&Catalog::folder_of(&self.config).join(STATE_FOLDER))?))
    }

    /// Runs `work` with an engine, and then lets its calls end and its record be written, whatever came of the work.
    pub(crate) async fn with_engine<T>(
        &self,
        catalog: Catalog,
        work: impl AsyncFnOnce(&Arc<Engine>) -> Result<T>,
    ) -> Result<T> {
        let engine = Engine::start(catalog, self.store()?, Arc::new(SystemClock));
        let done = work(&engine).await;
        engine.stop().await.context("the last calls could not be recorded")?;
        done
    }

    fn must_exist(&self) -> Result<()> {
        if !self.config.exists() {
            bail!(
                "there is no {}; `reach init` starts a project, and --config names one elsewhere",
                self.config.display()
            );
        }
        Ok(())
    }
}

/// The caller that `--as` names.
pub(crate) fn caller_named(catalog: &Catalog, name: &str) -> Result<Arc<Caller>> {
    catalog.caller(name).cloned().ok_or_else(|| {
        let nearest = nearest(name, catalog.callers().iter().map(|caller| caller.name.as_str()));
        anyhow!(
            "there is no agent or person `{name}`{}",
            nearest.map(|near| format!("; the nearest is `{near}`")).unwrap_or_default()
        )
    })
}

/// The key in the environment. `whose` says what it should be.
pub(crate) fn key(whose: &str) -> Result<String> {
    let key = std::env::var(KEY_VARIABLE).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
    key.with_context(|| format!("set {KEY_VARIABLE} to {whose} key"))
}
