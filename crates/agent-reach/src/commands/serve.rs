//! `reach serve`

use std::io;

use anyhow::{Context, Result, bail};
use reach_catalog::Catalog;
use serde_json::json;
use tokio::net::TcpListener;

use crate::output::{show, show_json};
use crate::project::{Project, Warnings};

pub(crate) async fn run(project: &Project) -> Result<()> {
    let mut catalog = project.catalog(Warnings::Show)?;
    let (listener, stop) = (listen(&mut catalog).await?, stop_signal()?);
    let serve = async |engine: &std::sync::Arc<reach_engine::Engine>| {
        let (settings, tools) = (&engine.catalog().settings, engine.catalog().tools().len());
        let url = settings.url();
        match project.json {
            true => show_json(&json!({ "listen": settings.listen, "url": url, "tools": tools }))?,
            false => show(format!(
                "Listening on {}. Tools: {tools}. MCP is at {url}/mcp, and REST at {url}/v1.",
                settings.listen
            ))?,
        }
        Ok(reach_server::serve(listener, engine.clone(), stop).await?)
    };
    project.with_engine(catalog, serve).await
}

/// Listens where the settings say, and tells them the port if they left it to the system.
pub(crate) async fn listen(catalog: &mut Catalog) -> Result<TcpListener> {
    let address = catalog.settings.listen;
    let listener = match TcpListener::bind(address).await {
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
            bail!("cannot listen on {address}: the port is in use; stop the program that has it, or change `listen`")
        }
        bound => bound.with_context(|| format!("cannot listen on {address}"))?,
    };
    catalog.settings.listen = listener.local_addr()?;
    Ok(listener)
}

/// Completes at Ctrl-C or SIGTERM, from the moment that this is called.
#[cfg(unix)]
pub(crate) fn stop_signal() -> Result<impl Future<Output = ()> + Send + 'static> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Completes at Ctrl-C.
#[cfg(not(unix))]
pub(crate) fn stop_signal() -> Result<impl Future<Output = ()> + Send + 'static> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
