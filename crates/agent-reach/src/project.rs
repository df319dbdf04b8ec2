//! The project folder that a command works in.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow, bail};
use reach_catalog::{Caller, Catalog, Loaded, Problem, Settings, Severity, StoredSecrets};
use reach_core::text::nearest;
use reach_core::{FactKind, Services, Store, SystemClock};
use reach_engine::Engine;
use reach_search::Finder;
use reach_store::Sqlite;

use crate::output;

pub(crate) const KEY_VARIABLE: &str = "REACH_KEY";
pub(crate) const MASTER_KEY_VARIABLE: &str = "REACH_MASTER_KEY";

pub(crate) struct Project {
    pub(crate) config: PathBuf,
    /// Whether output is for scripts.
    pub(crate) json: bool,
    store: OnceLock<Arc<dyn Store>>,
}

/// Whether a command passes on warnings, which those who only look at the record have no use for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Warnings {
    Show,
    Hide,
}

impl Project {
    pub(crate) fn new(config: PathBuf, json: bool) -> Self {
        Self { config, json, store: OnceLock::new() }
    }

    /// Settings can be checked, and tools listed, by somebody who cannot unlock the store.
    pub(crate) async fn load(&self) -> Result<Loaded> {
        self.must_exist()?;
        let secrets =
            self.secrets().await.inspect_err(|error| tracing::warn!("going on without the stored secrets: {error}"));
        self.load_with(secrets.unwrap_or_default()).await
    }

    pub(crate) async fn load_with(&self, secrets: StoredSecrets) -> Result<Loaded> {
        let config = self.config.clone();
        let mut loaded =
            tokio::task::spawn_blocking(move || Catalog::load(&config, reach_links::TYPES, &secrets)).await?;
        let tls = loaded.catalog.as_ref().and_then(|catalog| catalog.settings.tls.as_ref());
        if let Some(Err(why)) = tls.map(reach_server::check_tls) {
            let (file, message) =
                (self.config.file_name().unwrap_or_default().into(), format!("`tls` cannot be used: {why}"));
            loaded.problems.push(Problem { file, line: None, severity: Severity::Error, message });
            loaded.catalog = None;
        }
        Ok(loaded)
    }

    pub(crate) async fn catalog(&self, warnings: Warnings) -> Result<Catalog> {
        sound(self.load().await?, warnings)
    }

    /// The server settings, whatever else is wrong with the project, and even if there is none yet.
    pub(crate) async fn settings(&self) -> Settings {
        Catalog::settings_in(&self.config, &self.secrets().await.unwrap_or_default())
    }

    pub(crate) async fn secrets(&self) -> Result<StoredSecrets> {
        if self.store.get().is_none() && !Sqlite::exists(&self.state_folder()) {
            return Ok(StoredSecrets::new());
        }
        let stored = self.store()?.facts(FactKind::Secret).await?;
        stored.iter().map(|secret| Ok((secret.name.clone(), secret.read::<String>()?.into()))).collect()
    }

    pub(crate) fn store(&self) -> Result<Arc<dyn Store>> {
        if let Some(store) = self.store.get() {
            return Ok(store.clone());
        }
        self.must_exist()?;
        let store = Arc::new(Sqlite::open(&self.state_folder(), variable(MASTER_KEY_VARIABLE).as_deref())?);
        Ok(self.store.get_or_init(|| store).clone())
    }

    /// What a link needs where no engine runs.
    pub(crate) fn services(&self, settings: &Settings) -> Result<Services> {
        let (store, clock) = (self.store()?, Arc::new(SystemClock));
        Ok(Services { store, clock, url: settings.url(), name: settings.name.clone(), reply_url: None, listener: None })
    }

    /// The store, once its history has caught up with its audit log.
    pub(crate) async fn indexed(&self) -> Result<Arc<dyn Store>> {
        const TOLD_EVERY: u64 = 100_000;
        let store = self.store()?;
        let progress = |left: u64| {
            if left >= TOLD_EVERY && left % TOLD_EVERY < 500 {
                output::tell(format!("Indexing the record: {left} left"));
            }
        };
        store.index(progress).await?;
        Ok(store)
    }

    /// The store, for work that is done as well without one.
    pub(crate) async fn store_if_any(&self) -> Option<Arc<dyn Store>> {
        self.secrets().await.ok().and(self.store.get()).cloned()
    }

    pub(crate) fn state_folder(&self) -> PathBuf {
        Catalog::state_of(&self.config)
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

    /// What searches `catalog`, once its embedding model is ready or has failed.
    pub(crate) async fn finder(&self, catalog: Arc<Catalog>) -> Result<Finder> {
        // The store makes the state folder private, and the model's files go there.
        if catalog.search.embeddings.is_some() {
            self.store()?;
        }
        let finder = Finder::new(catalog, None);
        finder.until_warm().await;
        Ok(finder)
    }

    pub(crate) fn must_exist(&self) -> Result<()> {
        if self.config.is_dir() {
            bail!(
                "{} is a folder; --config takes the settings file, such as {}",
                self.config.display(),
                self.config.join("reach.yaml").display()
            );
        }
        if !self.config.exists() {
            bail!(
                "there is no {}; `reach init` starts a project, and --config names one elsewhere",
                self.config.display()
            );
        }
        Ok(())
    }
}

/// The catalog, after its problems have been told.
pub(crate) fn sound(loaded: Loaded, warnings: Warnings) -> Result<Catalog> {
    let shown =
        loaded.problems.iter().filter(|problem| warnings == Warnings::Show || problem.severity == Severity::Error);
    shown.for_each(output::tell);
    loaded.catalog.context("the project's settings have errors")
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
    variable(KEY_VARIABLE).with_context(|| format!("set {KEY_VARIABLE} to {whose} key"))
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
