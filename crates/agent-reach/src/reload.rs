//! Puts edited settings in force while the gateway runs.
//!
//! It polls, because file events are lost behind symbolic links, on network drives and in containers.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use reach_catalog::{Catalog, Loaded, Settings, Severity};

use reach_engine::Engine;

use crate::log;
use crate::project::{Project, Warnings, sound};

const POLL: Duration = Duration::from_millis(200);

/// Watches what one project's catalog was made from.
pub(crate) struct Reloader<'a> {
    project: &'a Project,
    /// The sources as they were before they were last read, so that an edit during the reading is not missed.
    loaded: Sources,
    /// `listen` as it was written, which may leave the port to the system.
    listen: std::net::SocketAddr,
}

#[derive(PartialEq)]
struct Sources {
    files: BTreeMap<PathBuf, Option<Stamp>>,
    secret_versions: Vec<i64>,
}

/// Where a link leads, and that file's time and size.
type Stamp = (PathBuf, SystemTime, u64);

impl<'a> Reloader<'a> {
    /// Reads the project for the first time.
    pub(crate) async fn start(project: &'a Project) -> Result<(Self, Catalog)> {
        let receptors = Catalog::receptors_of(&project.config);
        let files = fs::read_dir(&receptors).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut before = Sources::now(project, files.chain([project.config.clone(), receptors])).await?;
        let loaded = project.load_with(project.secrets().await?).await?;
        before.follow(&loaded);
        let catalog = logged(project, loaded, false)?;
        Ok((Self { project, loaded: before, listen: catalog.settings.listen }, catalog))
    }

    /// Runs `work`, and meanwhile keeps `engine` up to date.
    pub(crate) async fn during<T>(mut self, engine: &Engine, work: impl Future<Output = T>) -> T {
        tokio::select! {
            done = work => done,
            never = self.watch(engine) => match never {},
        }
    }

    async fn watch(&mut self, engine: &Engine) -> Infallible {
        let mut last_seen = None;
        loop {
            tokio::time::sleep(POLL).await;
            let Ok(seen) = Sources::now(self.project, self.loaded.files.keys().cloned()).await else { continue };
            // An edit is loaded only once two polls agree: a file that is still being written may be valid, and lack its last rules.
            if seen == self.loaded || last_seen.take().is_none_or(|last| last != seen) {
                last_seen = Some(seen);
            } else if let Err(error) = self.reload(engine, seen).await {
                tracing::error!("the edit is not in force, and the earlier settings still are: {error}");
            }
        }
    }

    async fn reload(&mut self, engine: &Engine, mut seen: Sources) -> Result<()> {
        let loaded = self.project.load_with(self.project.secrets().await?).await?;
        seen.follow(&loaded);
        self.loaded = seen;
        let mut catalog = logged(self.project, loaded, true)?;
        self.keep_listener(&mut catalog.settings, &engine.catalog().settings);
        let tools = catalog.tools().len();
        engine.reload(catalog).await;
        tracing::info!("reloaded the settings; tools: {tools}");
        Ok(())
    }

    /// Keeps the settings that only a restart can change, and warns if they were edited.
    fn keep_listener(&self, next: &mut Settings, present: &Settings) {
        let switches_tls = next.tls.is_some() != present.tls.is_some();
        if next.listen != self.listen || switches_tls {
            tracing::warn!("a change of `listen`, and turning `tls` on or off, take a restart");
        }
        if next.backing.store != present.backing.store || next.backing.redis != present.backing.redis {
            tracing::warn!("a change of `store` or `redis` takes a restart");
        }
        if switches_tls {
            next.tls.clone_from(&present.tls);
        }
        next.listen = present.listen;
        next.backing.clone_from(&present.backing);
    }
}

impl Sources {
    async fn now(project: &Project, files: impl Iterator<Item = PathBuf>) -> Result<Self> {
        let files = files.map(|file| (file.clone(), stamp(&file))).collect();
        Ok(Self { files, secret_versions: project.secrets_now().await?.iter().map(|secret| secret.version).collect() })
    }

    fn follow(&mut self, loaded: &Loaded) {
        let stamped = |file: &PathBuf| (file.clone(), self.files.get(file).cloned().unwrap_or_else(|| stamp(file)));
        self.files = loaded.sources.iter().map(stamped).collect();
    }
}

/// The catalog, after its problems have been told in the log's format.
fn logged(project: &Project, mut loaded: Loaded, is_serving: bool) -> Result<Catalog> {
    match &loaded.catalog {
        Some(catalog) if !project.is_embedded => log::follow(&catalog.settings),
        None if project.is_embedded => {
            bail!("{}", loaded.problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
        }
        _ => {}
    }
    if is_serving || project.is_embedded || log::is_json() {
        for problem in loaded.problems.drain(..) {
            match problem.severity {
                Severity::Error => tracing::error!("{problem}"),
                Severity::Warning => tracing::warn!("{problem}"),
            }
        }
    }
    sound(loaded, Warnings::Show)
}

fn stamp(file: &Path) -> Option<Stamp> {
    let about = fs::metadata(file).ok()?;
    Some((fs::canonicalize(file).ok()?, about.modified().ok()?, about.len()))
}
