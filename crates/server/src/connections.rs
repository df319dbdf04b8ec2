//! Accepts connections and speaks HTTP/1.1 on them, within limits on their number and on each kind of waiting.
//!
//! A connection that waits for its answer, as in a long poll or a stream of events, has no time limit here.

mod roster;

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::response::Response;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use reach_core::memory::{Memory, Share};
use reach_engine::Engine;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::{Service, ServiceExt};

pub(crate) use self::roster::{Connection, Roster};
use crate::tls::Acceptors;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

/// The time for a request's headers. It counts from the last answer, so it also ends a connection that is idle.
const HEADER_TIME: Duration = Duration::from_secs(30);

/// The size of a request's headers, and so of a connection's buffer.
const HEADER_BYTES: usize = 64 << 10;

/// How long a client may take in nothing of its answer.
const STALL_TIME: Duration = Duration::from_secs(30);

/// Many clients read no answer until they have sent everything, so what they still send is discarded for this long.
pub(crate) const DRAIN_TIME: Duration = Duration::from_secs(5);

/// What answers the requests on a connection.
pub(crate) trait Routes:
    Service<Request, Response = Response, Error = Infallible, Future: Send> + Clone + Send + Sync + 'static
{
}

impl<S> Routes for S where
    S: Service<Request, Response = Response, Error = Infallible, Future: Send> + Clone + Send + Sync + 'static
{
}

/// Serves one address.
#[derive(Clone)]
pub(crate) struct Server<R> {
    pub(crate) engine: Arc<Engine>,
    pub(crate) routes: R,
    /// The open connections, to this address and to the gateway's others.
    pub(crate) roster: Arc<Roster>,
}

/// The bytes of an answer, which count against the gateway's memory until they have been written.
struct Counted {
    bytes: Bytes,
    _share: Share,
}

impl<R: Routes> Server<R> {
    /// Serves until `shutdown` completes and the open requests are answered. With `tls`, it serves HTTPS.
    pub(crate) async fn serve(self, listener: TcpListener, tls: Option<Acceptors>, shutdown: impl Future<Output = ()>) {
        let tasks = TaskTracker::new();
        let stopping = CancellationToken::new();
        tokio::select! {
            () = shutdown => {}
            never = self.accept_all(listener, tls, &tasks, &stopping) => match never {},
        }
        stopping.cancel();
        tasks.close();
        tasks.wait().await;
    }

    async fn accept_all(
        &self,
        listener: TcpListener,
        mut tls: Option<Acceptors>,
        tasks: &TaskTracker,
        stopping: &CancellationToken,
    ) -> Infallible {
        loop {
            let stream = match listener.accept().await {
                Ok((stream, _)) => stream,
                Err(error) if concerns_one_connection(&error) => continue,
                Err(error) => {
                    self.roster.make_room(|| format!("no connection can be accepted: {error}")).await;
                    continue;
                }
            };
            let catalog = self.engine.catalog();
            let acceptor = match &mut tls {
                Some(acceptors) => {
                    let Some(acceptor) = acceptors.in_force(&catalog.settings) else { continue };
                    Some(acceptor)
                }
                None => None,
            };
            let entry = self.roster.enter(catalog.settings.limits.connections).await;
            let server = self.clone();
            let stopping = stopping.child_token();
            tasks.spawn(async move { server.attend(stream, acceptor, &entry.connection, &stopping).await });
        }
    }

    async fn attend(
        &self,
        stream: TcpStream,
        acceptor: Option<TlsAcceptor>,
        connection: &Arc<Connection>,
        stopping: &CancellationToken,
    ) {
        _ = stream.set_nodelay(true);
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(STALL_TIME));
        let stream = Box::pin(stream);
        let Some(acceptor) = acceptor else {
            return self.converse(stream, connection, stopping).await;
        };
        // It is boxed, since a connection without TLS would otherwise have room for all of its state.
        Box::pin(async {
            let handshake = timeout(HANDSHAKE_TIME, acceptor.accept(stream));
            if let Some(Ok(Ok(secured))) = unless_closed(handshake, connection, stopping).await {
                self.converse(secured, connection, stopping).await;
            }
        })
        .await;
    }

    async fn converse(
        &self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin + Send,
        connection: &Arc<Connection>,
        stopping: &CancellationToken,
    ) {
        let ended = {
            let service = service_fn(|request| self.answer(request, connection));
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(HEADER_BYTES);
            let mut conversation = pin!(http.serve_connection(TokioIo::new(&mut stream), service));
            let Some(ended) = unless_closed(conversation.as_mut(), connection, stopping).await else {
                // A stranger that makes room is dropped. Anybody else gets the answer that is under way.
                if stopping.is_cancelled() || connection.is_known() {
                    conversation.as_mut().graceful_shutdown();
                    _ = conversation.await;
                }
                return;
            };
            ended
        };
        // Closing a socket with unread bytes resets it, and the client may then lose its refusal.
        if ended.is_ok() || ended.is_err_and(|error| error.is_parse()) {
            let mut nowhere = tokio::io::sink();
            let discarding = timeout(DRAIN_TIME, tokio::io::copy(&mut stream, &mut nowhere));
            unless_closed(discarding, connection, stopping).await;
        }
    }

    async fn answer(&self, request: Request<Incoming>, connection: &Arc<Connection>) -> Result<Response, Infallible> {
        let mut request = request.map(Body::new);
        request.extensions_mut().insert(connection.clone());
        let memory = self.engine.memory();
        connection.set_busy(true);
        let response = memory.share().run(self.routes.clone().oneshot(request)).await?;
        connection.set_busy(false);
        Ok(response.map(|body| counted(body, memory)))
    }
}

/// The result of `work`, unless the connection must make room or the server stops first.
async fn unless_closed<T>(
    work: impl Future<Output = T>,
    connection: &Connection,
    stopping: &CancellationToken,
) -> Option<T> {
    tokio::select! {
        biased;
        done = work => Some(done),
        () = connection.evicted() => None,
        () = stopping.cancelled() => None,
    }
}

/// `body`, holding its memory for as long as a client that reads slowly keeps it here.
fn counted(body: Body, memory: &Memory) -> Body {
    let Some(share) = memory.share_for_answer(body.size_hint().lower() as usize) else { return body };
    Body::new(
        body.map_frame(move |frame| {
            frame.map_data(|bytes| Bytes::from_owner(Counted { bytes, _share: share.clone() }))
        }),
    )
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Whether a client gave up before it was accepted. Other errors say that the process lacks descriptors or memory.
fn concerns_one_connection(error: &io::Error) -> bool {
    use io::ErrorKind::{ConnectionAborted, ConnectionRefused, ConnectionReset};
    matches!(error.kind(), ConnectionAborted | ConnectionRefused | ConnectionReset)
}
