//! The gateway's own messages on stderr, as text or as JSON.
//!
//! The queue is not that of `tracing-appender`, which prints to stdout if it is full at the end. Stdout may carry MCP.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use reach_catalog::Settings;
use tracing_subscriber::filter::{LevelFilter, Targets, dynamic_filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

static IS_JSON: AtomicBool = AtomicBool::new(false);

const WAITING_LINES: usize = 4096;
const LAST_LINES: Duration = Duration::from_secs(1);

/// The lines that wait to be written. Only a process that serves has a queue, so that an unread stderr cannot stop its calls.
static QUEUE: OnceLock<SyncSender<Entry>> = OnceLock::new();

enum Entry {
    Line(Vec<u8>),
    /// Asks to be told once all lines before it are written.
    Flush(SyncSender<()>),
}

struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        match QUEUE.get() {
            Some(queue) => _ = queue.try_send(Entry::Line(line.to_owned())),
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
    let Some(queue) = QUEUE.get() else { return };
    let (written, wait) = sync_channel(1);
    if queue.try_send(Entry::Flush(written)).is_ok() {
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
        let (queue, entries) = sync_channel(WAITING_LINES);
        std::thread::spawn(move || write_entries(entries));
        queue
    });
    IS_JSON.store(settings.observing.logs_json, Ordering::Relaxed);
}

pub(crate) fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}

fn write_entries(entries: Receiver<Entry>) {
    for entry in entries {
        match entry {
            Entry::Line(line) => _ = io::stderr().write_all(&line),
            Entry::Flush(written) => _ = written.send(()),
        }
    }
}
