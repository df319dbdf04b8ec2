//! Warns at start of the upstreams that cannot be reached.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use reach_catalog::Catalog;
use tokio::net::TcpStream;

const CONNECT_TIME: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 16;

/// Opens a TCP connection to each upstream and closes it again, so no credential is spent and no request is made.
pub(crate) async fn warn_of_dead_upstreams(catalog: Arc<Catalog>) {
    let listeners: BTreeSet<_> = catalog
        .tools()
        .flat_map(|tool| tool.every_version())
        .filter_map(|tool| Some((tool.receptor.clone(), tool.link.listener()?)))
        .collect();
    stream::iter(listeners).for_each_concurrent(AT_ONCE, probe).await;
}

async fn probe((receptor, listener): (String, String)) {
    let why = match tokio::time::timeout(CONNECT_TIME, TcpStream::connect(&listener)).await {
        Ok(Ok(_)) => return,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "connecting timed out".to_owned(),
    };
    tracing::warn!("{receptor} cannot be reached at {listener}, so its calls fail for now: {why}");
}
