//! The gateway's own messages on stderr, as text or as JSON.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use reach_catalog::Settings;
use tracing_subscriber::filter::{LevelFilter, Targets, dynamic_filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

static IS_JSON: AtomicBool = AtomicBool::new(false);

pub(crate) fn start() {
    let text = fmt::layer().with_writer(io::stderr).with_target(false);
    let json = fmt::layer().with_writer(io::stderr).with_target(false).json().flatten_event(true);
    tracing_subscriber::registry()
        .with(text.with_filter(dynamic_filter_fn(|_, _| !is_json())))
        .with(json.with_filter(dynamic_filter_fn(|_, _| is_json())))
        .with(Targets::new().with_target("reach", LevelFilter::INFO))
        .init();
}

/// Puts `log_format` in force.
pub(crate) fn follow(settings: &Settings) {
    IS_JSON.store(settings.observing.logs_json, Ordering::Relaxed);
}

pub(crate) fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}
