//! Small requests to one origin over plain HTTP/1.1, made in the caller's own task.
//!
//! The general client gives each connection a task, a channel and two buffers. Next to an upstream on the
//! same network, those are a large part of a call's time and of a waiting call's memory.

mod framing;

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use reqwest::Request;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};
use tower::ServiceExt;

use self::framing::Incoming;
use crate::{Broken, IDLE, Limits, Whole, innermost};

/// A larger body may have to be written while its answer is read, which only the general client does.
const MAX_BODY: usize = 16 << 10;

const SWEEP: Duration = Duration::from_secs(1);

/// A host that has vanished is noticed as soon as by the general client.
const KEEPALIVE: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;

/// The connections to one origin.
pub struct Direct {
    origin: Uri,
    idle: Arc<Mutex<Idle>>,
}

#[derive(Default)]
struct Idle {
    /// Each with the moment until which it may be used, the latest last.
    connections: Vec<(Connection, Instant)>,
    is_swept: bool,
}

struct Connection {
    stream: TcpStream,
    peer: Option<SocketAddr>,
}

impl Direct {
    pub(crate) fn to(origin: Uri) -> Self {
        Self { origin, idle: Arc::default() }
    }

    /// Whether `request` is small enough.
    pub fn takes(request: &Request) -> bool {
        request.body().is_none_or(|body| body.as_bytes().is_some_and(|bytes| bytes.len() <= MAX_BODY))
    }

    /// Sends `request`, once. If this is dropped, its connection is closed.
    pub async fn send(&self, request: &Request, connecting: Duration, limits: Limits) -> Result<Whole, Broken> {
        let mut connection = match self.take() {
            Some(connection) => connection,
            None => Box::pin(self.connect(connecting)).await.map_err(Broken::Unsent)?,
        };
        connection
            .stream
            .write_all(&framing::message(request))
            .await
            .map_err(|error| Broken::Sent(error.to_string()))?;
        let (whole, is_reusable) = Incoming::on(&mut connection.stream).read(request, limits).await?;
        let peer = connection.peer;
        if is_reusable {
            self.keep(connection);
        }
        Ok(Whole { peer, ..whole })
    }

    async fn connect(&self, time: Duration) -> Result<Connection, String> {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.set_keepalive(Some(KEEPALIVE));
        connector.set_keepalive_interval(Some(KEEPALIVE));
        connector.set_keepalive_retries(Some(KEEPALIVE_PROBES));
        #[cfg(target_os = "linux")]
        connector.set_tcp_user_timeout(Some(2 * KEEPALIVE));
        // The connector shares this time among the host's addresses, and leaves out the time to find them.
        connector.set_connect_timeout(Some(time));
        let connected = timeout(time, connector.oneshot(self.origin.clone())).await;
        let stream = connected.map_err(|_| "connecting timed out")?.map_err(|error| innermost(&error))?.into_inner();
        Ok(Connection { peer: stream.peer_addr().ok(), stream })
    }

    /// A connection on which anything has arrived since its last reply, even its end, is not used again.
    fn take(&self) -> Option<Connection> {
        let is_quiet = |stream: &TcpStream| stream.try_read(&mut [0]).is_err_and(|e| e.kind() == ErrorKind::WouldBlock);
        let now = Instant::now();
        std::iter::from_fn(|| locked(&self.idle).connections.pop())
            .find(|(connection, until)| now < *until && is_quiet(&connection.stream))
            .map(|(connection, _)| connection)
    }

    fn keep(&self, connection: Connection) {
        let mut idle = locked(&self.idle);
        idle.connections.push((connection, Instant::now() + IDLE));
        if !std::mem::replace(&mut idle.is_swept, true) {
            tokio::spawn(sweep(Arc::downgrade(&self.idle)));
        }
    }
}

/// Closes the connections whose time is up, for as long as there are any.
async fn sweep(idle: Weak<Mutex<Idle>>) {
    loop {
        sleep(SWEEP).await;
        let Some(idle) = idle.upgrade() else { return };
        let (now, mut idle) = (Instant::now(), locked(&idle));
        idle.connections.retain(|(_, until)| now < *until);
        idle.is_swept = !idle.connections.is_empty();
        if !idle.is_swept {
            return;
        }
    }
}

fn locked(idle: &Mutex<Idle>) -> MutexGuard<'_, Idle> {
    idle.lock().unwrap_or_else(PoisonError::into_inner)
}
