//! The gateway's own messages on stderr, as text or as JSON.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use reach_catalog::Settings;
use tracing_subscriber::filter::{LevelFilter, Targets, dynamic_filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

static IS_JSON: AtomicBool = AtomicBool::new(false);

const WAITING_LINES: usize = 4096;
const LAST_LINES: Duration = Duration::from_secs(1);

/// Set in a process that serves, where a stderr that nobody reads must not stop the calls.
static QUEUE: OnceLock<SyncSender<Line>> = OnceLock::new();

/// Its sender is dropped once it has been written.
type Line = (Vec<u8>, Option<SyncSender<()>>);

struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        match QUEUE.get() {
            Some(queue) => _ = queue.try_send((line.to_owned(), None)),
            None => io::stderr().write_all(line)?,
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Gives the lines that still wait a moment to be written.
pub(crate) fn finish() {
    let (written, wait) = sync_channel(0);
    if QUEUE.get().is_some_and(|queue| queue.try_send((Vec::new(), Some(written))).is_ok()) {
        _ = wait.recv_timeout(LAST_LINES);
    }
}

pub(crate) fn start() {
    let text = fmt::layer().with_writer(|| Stderr).with_target(false);
    let json = fmt::layer().with_writer(|| Stderr).with_target(false).json().flatten_event(true);
    tracing_subscriber::registry()
        .with(text.with_filter(dynamic_filter_fn(|_, _| !is_json())))
        .with(json.with_filter(dynamic_filter_fn(|_, _| is_json())))
        .with(Targets::new().with_targets(["reach", "agent_reach"].map(|ours| (ours, LevelFilter::INFO))))
        .init();
}

/// Puts `log_format` in force. From now on, lines that stderr does not take are dropped.
pub(crate) fn follow(settings: &Settings) {
    QUEUE.get_or_init(|| {
        let (queue, lines) = sync_channel::<Line>(WAITING_LINES);
        std::thread::spawn(move || lines.into_iter().for_each(|(line, _written)| _ = io::stderr().write_all(&line)));
        queue
    });
    IS_JSON.store(settings.observing.logs_json, Ordering::Relaxed);
}

pub(crate) fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}
