//! Starts and stops a gateway on threads of its own.

use std::path::PathBuf;
use std::sync::Arc;

use reach_engine::Engine;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::commands::serve::serve;
use crate::project::{Project, caller_named};
use crate::{Caller, Error};

/// A running gateway. It has its own threads, so its futures work on any executor.
///
/// Dropping it begins to stop it; only [`stop`](Self::stop) waits until the record is written.
pub struct Gateway {
    engine: Arc<Engine>,
    runtime: Handle,
    stop: oneshot::Sender<()>,
    ended: oneshot::Receiver<anyhow::Result<()>>,
}

impl Gateway {
    /// Serves the project whose settings are in the file `config`, and takes up edits to it.
    ///
    /// It listens where `listen` says, for the console and for other callers. It catches no signal and prints
    /// nothing; its log goes to your `tracing` subscriber.
    pub async fn start(config: impl Into<PathBuf>) -> Result<Self, Error> {
        let mut project = Project::new(config.into(), false);
        project.is_embedded = true;
        let (stop, stopped) = oneshot::channel();
        let (tell_start, started) = oneshot::channel();
        let (tell_end, ended) = oneshot::channel();
        let serving = async move {
            let announce = |engine: &Arc<Engine>| {
                _ = tell_start.send((engine.clone(), Handle::current()));
                Ok(async { _ = stopped.await })
            };
            project.must_exist()?;
            serve(&project, announce).await
        };
        let run = || {
            let runtime = crate::runtime()?;
            runtime.block_on(runtime.spawn(serving))?
        };
        std::thread::Builder::new()
            .name("agent-reach".to_owned())
            .spawn(|| tell_end.send(run()))
            .map_err(Error::new)?;
        match started.await {
            Ok((engine, runtime)) => Ok(Self { engine, runtime, stop, ended }),
            Err(_) => Err(end_of(ended).await.err().unwrap_or_else(Error::stopped)),
        }
    }

    /// Where it serves REST, MCP, A2A and the console.
    pub fn url(&self) -> String {
        self.engine.catalog().settings.url()
    }

    /// An agent or a person of the settings. No key is asked for: your program can read the project folder.
    pub fn caller(&self, name: &str) -> Result<Caller, Error> {
        caller_named(&self.engine.catalog(), name).map_err(Error::new)?;
        Ok(Caller::new(Arc::downgrade(&self.engine), self.runtime.clone(), name))
    }

    /// Admits no more calls, gives the running ones `stop_timeout` to end, and writes the rest of the record.
    pub async fn stop(self) -> Result<(), Error> {
        // Dropping the sender is the signal to stop.
        drop(self.stop);
        drop(self.engine);
        end_of(self.ended).await
    }
}

impl std::fmt::Debug for Gateway {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Gateway").field("url", &self.url()).finish_non_exhaustive()
    }
}

async fn end_of(ended: oneshot::Receiver<anyhow::Result<()>>) -> Result<(), Error> {
    ended.await.map_err(|_| Error::stopped())?.map_err(Error::new)
}
