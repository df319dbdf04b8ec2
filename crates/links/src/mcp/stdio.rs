//! A server that is a child process, with one message on each line.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reach_core::json::Size;
use reach_core::text::{duration, one_line};
use reach_core::{ProgressListener, json, locked};
use reach_jsonrpc::{Message, Notification, Request, Response};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::session::{LEAST_LIST_BYTES, State, respond_to};
use super::watchdog::{PATIENCE, Watchdog};
use crate::attempt::{Attempt, Stage};
use crate::fault::Fault;
use crate::http::parse_json;
use crate::program::{Program, Running};

const OUTBOX: usize = 64;
const GRACE: Duration = Duration::from_secs(2);

/// How much of each end of an oversized line is searched for its id.
const EDGE: usize = 256;

/// The bytes of the responses that wait for memory. Up to that, a large one keeps no later one from being read.
const BACKLOG: usize = 32 << 20;

/// The most values of a message that is no response. It is parsed without any call's memory.
const STRAY_VALUES: usize = 100_000;

/// The program is ended when this is dropped.
pub(super) struct Pipe {
    shared: Arc<Shared>,
    tasks: [AbortHandle; 2],
}

struct Shared {
    state: Arc<State>,
    outbox: mpsc::Sender<Message>,
    /// The requests that wait, by their id; or why there will be no more answers.
    waiting: Mutex<Result<HashMap<u64, Waiter>, Fault>>,
    backlog: Arc<Semaphore>,
    watchdog: Watchdog,
}

/// The line of a response, which its call parses once it has the memory.
struct Received {
    line: Vec<u8>,
    _place: Option<OwnedSemaphorePermit>,
}

/// What shows that a line is a response, and to which request.
#[derive(Deserialize)]
struct Head {
    id: u64,
    method: Option<IgnoredAny>,
    result: Option<IgnoredAny>,
    error: Option<IgnoredAny>,
}

struct Waiter {
    response: oneshot::Sender<Result<Received, Fault>>,
    listener: Option<ProgressListener>,
    limit: usize,
    /// When its time is up, if it is a call. A request of the gateway's own gives a server no reason to be busy.
    call_end: Option<Instant>,
}

/// Withdraws a request that is still waiting when this is dropped.
struct Withdrawal<'a> {
    shared: &'a Shared,
    id: u64,
    cancellation: Option<Notification>,
    /// When its time is up, unless it opens the session, which has a limit of its own.
    end: Option<Instant>,
}

impl Pipe {
    pub(super) fn start(program: &Program, limit: usize) -> Result<Self, Fault> {
        let (running, stdin, stdout) = program.start(None, GRACE, &[])?;
        let (outbox, queued) = mpsc::channel(OUTBOX);
        let shared = Arc::new(Shared {
            state: Arc::default(),
            outbox,
            waiting: Mutex::new(Ok(HashMap::new())),
            backlog: Arc::new(Semaphore::new(BACKLOG)),
            watchdog: Watchdog::default(),
        });
        let reading = read(program.receptor.clone(), running, stdout, shared.clone(), limit.max(LEAST_LIST_BYTES));
        Ok(Self {
            shared,
            tasks: [tokio::spawn(write(stdin, queued)).abort_handle(), tokio::spawn(reading).abort_handle()],
        })
    }

    pub(super) fn state(&self) -> Arc<State> {
        self.shared.state.clone()
    }

    /// A message that cannot be written is lost with its program, whose end is told to all that wait.
    pub(super) async fn notify(&self, notification: Notification) {
        _ = self.shared.outbox.send(Message::Notification(notification)).await;
    }

    pub(super) async fn request(
        &self,
        id: u64,
        request: Request,
        cancellation: Option<Notification>,
        listener: Option<ProgressListener>,
        attempt: &Attempt,
    ) -> Result<Response, Fault> {
        let (response, answered) = oneshot::channel();
        let call_end = attempt.marks.is_some().then_some(attempt.end);
        let opens_session = matches!(request.method.as_str(), "server/discover" | "initialize");
        let end = if opens_session { None } else { Some(attempt.end) };
        locked(&self.shared.waiting)
            .as_mut()
            .map_err(|fault| fault.clone())?
            .insert(id, Waiter { response, listener, limit: attempt.bounds.reply_bytes, call_end });
        let _withdrawal = Withdrawal { shared: &self.shared, id, cancellation, end };
        if let Ok(place) = self.shared.outbox.reserve().await {
            attempt.reach(Stage::Sent);
            place.send(Message::Request(request));
        }
        let received = answered.await.unwrap_or_else(|_| Err(Fault::Broken("the program was stopped".to_owned())))?;
        received.parse(attempt).await
    }
}

impl Received {
    async fn parse(self, attempt: &Attempt) -> Result<Response, Fault> {
        attempt.allowance.admit(Size::of(&self.line)).await?;
        let text = String::from_utf8_lossy(&self.line);
        if matches!(text, Cow::Owned(_)) {
            attempt.note_flaw(
                "The reply has bytes that are not valid UTF-8, so those bytes are shown as U+FFFD.".to_owned(),
            );
        }
        let message = parse_json(&text).map_err(|error| Fault::Failed(format!("its answer is no JSON ({error})")))?;
        Response::read(message).ok_or_else(|| Fault::Failed("its answer is no JSON-RPC message".to_owned()))
    }
}

impl Shared {
    fn take(&self, id: u64) -> Option<Waiter> {
        locked(&self.waiting).as_mut().ok()?.remove(&id)
    }

    fn listener_of(&self, token: &Value) -> Option<ProgressListener> {
        locked(&self.waiting).as_ref().ok()?.get(&token.as_u64()?)?.listener.clone()
    }

    async fn until_hung(&self) {
        loop {
            self.watchdog.until_hung(|| self.probe()).await;
            // While answers wait for memory, the silence may be that of the gateway, which reads no further.
            if self.backlog.available_permits() == BACKLOG {
                return;
            }
        }
    }

    /// Asks the server for a sign of life, and says until when the calls that wait have time.
    fn probe(&self) -> Option<Instant> {
        for probe in self.state.probes() {
            _ = self.outbox.try_send(Message::Request(probe));
        }
        locked(&self.waiting).as_ref().ok()?.values().filter_map(|waiter| waiter.call_end).max()
    }

    /// Acts on one line of the program's output.
    async fn on_line(&self, line: Vec<u8>) {
        if let Some(id) = id_of_response(&line) {
            return self.deliver(id, line).await;
        }
        let text = String::from_utf8_lossy(&line);
        if Size::of(&line).values > STRAY_VALUES {
            if looks_like_response(&text) {
                self.fail_request(&line, Fault::Failed("its answer is no JSON-RPC message".to_owned()));
            }
            return;
        }
        let message = match parse_json(&text) {
            Ok(value) => Message::read(value),
            Err(error) if looks_like_response(&text) => {
                return self.fail_request(&line, Fault::Failed(format!("its answer is no JSON ({error})")));
            }
            // Many servers print a banner or a log line to stdout.
            Err(_) => None,
        };
        match message {
            Some(Message::Response(response)) => {
                if let Some(id) = response.id.as_u64() {
                    self.deliver(id, line).await;
                }
            }
            Some(Message::Request(request)) => _ = self.outbox.try_send(Message::Response(respond_to(request))),
            Some(Message::Notification(notification)) => {
                if notification.method == "notifications/progress" {
                    self.watchdog.note_life();
                }
                self.state.on_notification(&notification, |token| self.listener_of(token));
            }
            None => {}
        }
    }

    /// Hands `line` to the request `id`, if that still waits.
    async fn deliver(&self, id: u64, line: Vec<u8>) {
        self.watchdog.note_life();
        let Some(waiter) = self.take(id) else { return };
        if line.len() > waiter.limit {
            _ = waiter.response.send(Err(Fault::TooLarge));
            return;
        }
        let place = self.backlog.clone().acquire_many_owned(line.len().min(BACKLOG) as u32).await.ok();
        _ = waiter.response.send(Ok(Received { line, _place: place }));
    }

    /// Fails the request whose id stands in a line that cannot be used, or in the two ends that are left of it.
    fn fail_request(&self, line: &[u8], fault: Fault) {
        self.watchdog.note_life();
        if let Some(waiter) = self.id_in(line).and_then(|id| self.take(id)) {
            _ = waiter.response.send(Err(fault));
        }
    }

    fn id_in(&self, line: &[u8]) -> Option<u64> {
        let line = String::from_utf8_lossy(line);
        locked(&self.waiting).as_ref().ok()?.keys().find(|id| line.contains(&id.to_string())).copied()
    }
}

/// The id in `line`, if that is plainly a response. No tree is built for this.
fn id_of_response(line: &[u8]) -> Option<u64> {
    let Head { id, method, result, error } = serde_json::from_slice(line).ok()?;
    let is_response = method.is_none() && (result.is_some() || error.is_some());
    is_response.then_some(id)
}

fn looks_like_response(line: &str) -> bool {
    line.contains("\"jsonrpc\"") && (line.contains("\"result\"") || line.contains("\"error\""))
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.tasks.iter().for_each(AbortHandle::abort);
    }
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        if self.shared.take(self.id).is_none() {
            return;
        }
        if let Some(cancellation) = self.cancellation.take() {
            _ = self.shared.outbox.try_send(Message::Notification(cancellation));
        }
        if let Some(end) = self.end {
            self.shared.watchdog.give_up(end);
        }
    }
}

async fn write(mut stdin: ChildStdin, mut queued: mpsc::Receiver<Message>) {
    while let Some(message) = queued.recv().await {
        let line = json::compact(&message) + "\n";
        if stdin.write_all(line.as_bytes()).await.is_err() {
            return;
        }
    }
}

/// Reads until the program ends or hangs, and then fails the requests that still wait.
async fn read(receptor: String, mut running: Running, stdout: ChildStdout, shared: Arc<Shared>, limit: usize) {
    let has_hung = tokio::select! {
        () = read_lines(stdout, &shared, limit) => false,
        () = shared.until_hung() => true,
    };
    if has_hung {
        tracing::warn!(
            "{receptor}: the server hangs, so it is ended, and the next call starts it again; \
             it was still silent {} after the time of its calls was up",
            duration(PATIENCE)
        );
    }
    running.stop();
    let fault = match running.exit().await {
        Ok(exit) => {
            tracing::warn!("{receptor}: {}", one_line(&exit.to_string()).escape_debug());
            Fault::Broken(if has_hung { "the server hung, and was ended".to_owned() } else { exit.to_string() })
        }
        Err(fault) => fault,
    };
    shared.state.has_ended.store(true, Ordering::Relaxed);
    let waiting = std::mem::replace(&mut *locked(&shared.waiting), Err(fault.clone()));
    for waiter in waiting.unwrap_or_default().into_values() {
        _ = waiter.response.send(Err(fault.clone()));
    }
}

async fn read_lines(stdout: ChildStdout, shared: &Shared, limit: usize) {
    let mut stdout = BufReader::new(stdout);
    let mut line = Vec::new();
    let mut is_oversized = false;
    while (&mut stdout).take(limit as u64).read_until(b'\n', &mut line).await.is_ok_and(|count| count > 0) {
        is_oversized |= line.len() >= limit;
        if is_oversized {
            line.drain(EDGE..line.len() - EDGE);
        }
        if line.ends_with(b"\n") {
            if is_oversized {
                shared.fail_request(&line, Fault::TooLarge);
            } else {
                shared.on_line(line).await;
            }
            is_oversized = false;
            line = Vec::new();
        }
    }
}
