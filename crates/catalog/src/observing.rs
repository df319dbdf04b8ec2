//! The settings for watching the gateway: sinks, metrics, the score, and the checks that run on a schedule.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use secrecy::SecretString;
use serde::Serialize;
use url::Url;

use crate::resilience::read_period;
use crate::secret::Secrets;
use crate::settings::read_address;
use crate::{Fields, GATEWAY, Setting};

/// How the gateway is watched.
#[derive(Debug, Clone)]
pub struct Observing {
    /// Where each call's event goes.
    pub sinks: Vec<Sink>,
    /// Where `/metrics` is served without a key.
    pub metrics: Option<SocketAddr>,
    /// Whether the gateway's own messages are JSON.
    pub logs_json: bool,
    /// What ReachScore is made of.
    pub weights: Weights,
    /// How often to look for drift.
    pub drift_every: Option<Duration>,
    /// What the gateway may tune by itself.
    pub tuning: Option<Tuning>,
}

/// One receiver of events.
#[derive(Debug, Clone)]
pub struct Sink {
    /// Where they go.
    pub target: SinkTarget,
    /// Whether arguments, results and the user's words go with them.
    pub content: bool,
}

/// Where a sink's events go.
#[derive(Debug, Clone)]
pub enum SinkTarget {
    /// Spans, posted to this URL with these headers.
    Otlp(Url, Vec<(String, SecretString)>),
    /// Lines of JSON, appended to this file or else to stderr.
    Log(Option<PathBuf>),
}

/// The parts of ReachScore, which add up to 1.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Weights {
    /// Of the connect rate.
    pub connect: f64,
    /// Of the success rate.
    pub success: f64,
    /// Of coverage.
    pub coverage: f64,
}

/// The bounds within which proposals are applied without a person. A setting without bounds is left alone.
#[derive(Debug, Clone)]
pub struct Tuning {
    /// How often.
    pub every: Duration,
    /// For `timeout`, in milliseconds.
    pub timeout: Option<RangeInclusive<u64>>,
    /// For `concurrency`.
    pub concurrency: Option<RangeInclusive<u64>>,
    /// For `retry.times`.
    pub retries: Option<RangeInclusive<u64>>,
}

impl Observing {
    pub(crate) fn read(root: &Fields<'_>, secrets: &Secrets<'_>) -> Self {
        let format = root.get("log_format").and_then(|format| format.choice(&[("text", false), ("json", true)]));
        let weights = root.section("score", |score| score.section("weights", Weights::read)).flatten().flatten();
        let mut sinks: Vec<Sink> = Vec::new();
        for (place, sink) in
            root.list("sinks").into_iter().filter_map(|place| Some((place, Sink::read(place, secrets)?)))
        {
            if sinks.iter().any(|other| other.target.place() == sink.target.place()) {
                place.error::<()>("another sink has the same destination");
            }
            sinks.push(sink);
        }
        Self {
            sinks,
            metrics: root.section("metrics", |own| own.require("listen").and_then(read_address)).flatten(),
            logs_json: format.unwrap_or(false),
            weights: weights.unwrap_or(Weights { connect: 0.4, success: 0.4, coverage: 0.2 }),
            drift_every: root.section("drift", |own| own.require("every")?.duration()).flatten(),
            tuning: root.section("tune", Tuning::read).flatten(),
        }
    }

    /// The span from which `call` makes its requests. One that is exported nowhere would tear the caller's trace in two.
    pub fn span_for(&self, call: &reach_core::Call) -> String {
        let is_exported = self.sinks.iter().any(|sink| matches!(sink.target, SinkTarget::Otlp(..)));
        call.parent_span.clone().filter(|_| !is_exported).unwrap_or_else(|| reach_core::trace::span(&call.id))
    }
}

impl SinkTarget {
    /// What tells it from other sinks.
    pub fn place(&self) -> String {
        match self {
            Self::Otlp(url, _) => url.to_string(),
            Self::Log(file) => format!("{file:?}"),
        }
    }
}

impl Sink {
    fn read(setting: Setting<'_>, secrets: &Secrets<'_>) -> Option<Self> {
        let fields = setting.fields()?;
        let is_otlp = fields.require("type")?.choice(&[("otlp", true), ("log", false)])?;
        let target = match is_otlp {
            true => read_collector(&fields, secrets),
            false => {
                let file = fields.text("file").map(|file| secrets.folder.join(file));
                if file.as_ref().and_then(|file| file.parent()).is_some_and(|folder| !folder.is_dir()) {
                    setting.warn("the folder of this sink's `file` does not exist, so its events are dropped");
                }
                Some(SinkTarget::Log(file))
            }
        };
        let content = fields.boolean("content").unwrap_or(false);
        fields.finish();
        Some(Self { target: target?, content })
    }
}

fn read_collector(fields: &Fields<'_>, secrets: &Secrets<'_>) -> Option<SinkTarget> {
    let header = |entry: Setting<'_>| {
        let value = match entry.is_map() {
            true => {
                secrets.optional(entry, GATEWAY)?.map_err(|why| entry.warn(format!("this sink is off: {why}"))).ok()?
            }
            false => entry.text()?.into(),
        };
        match reach_outbound::is_header(entry.name(), &value) {
            true => Some((entry.name().to_owned(), value)),
            false => entry.error(format!("`{}` cannot be sent as a header", entry.name())),
        }
    };
    let headers: Vec<_> = fields.entries("headers").into_iter().map(header).collect();
    let mut url = fields.require("url")?.url()?;
    if url.path() == "/" {
        url.set_path("/v1/traces");
    }
    Some(SinkTarget::Otlp(url, headers.into_iter().collect::<Option<_>>()?))
}

impl Weights {
    fn read(fields: &Fields<'_>) -> Option<Self> {
        let [connect, success, coverage] = ["connect", "success", "coverage"].map(|key| {
            let weight = fields.require(key)?;
            weight
                .value()
                .as_f64()
                .filter(|share| (0.0..=1.0).contains(share))
                .or_else(|| weight.must_be("a number from 0 to 1"))
        });
        let weights = Self { connect: connect?, success: success?, coverage: coverage? };
        match (weights.connect + weights.success + weights.coverage - 1.0).abs() < 1e-6 {
            true => Some(weights),
            false => fields.owner().error("the weights must add up to 1"),
        }
    }
}

impl Tuning {
    fn read(fields: &Fields<'_>) -> Option<Self> {
        let bounds = |key, read: &dyn Fn(Setting<'_>) -> Option<u64>| {
            let setting = fields.get(key)?;
            match setting.list().into_iter().map(read).collect::<Option<Vec<_>>>()?[..] {
                [least, most] if least <= most => Some(least..=most),
                _ => setting.error(format!("`{key}` must be a list of two bounds, the lower one first")),
            }
        };
        let count = |least: u64| {
            move |setting: Setting<'_>| {
                let count = setting.value().as_u64().filter(|count| (least..=100_000).contains(count));
                count.or_else(|| setting.must_be(format!("whole numbers from {least} to 100000")))
            }
        };
        let (timeout, concurrency, retries) = (
            bounds("timeout", &|setting| read_period(setting).map(reach_core::millis)),
            bounds("concurrency", &count(1)),
            bounds("retries", &count(0)),
        );
        if ["timeout", "concurrency", "retries"].into_iter().all(|key| fields.get(key).is_none()) {
            fields.owner().error::<()>("`tune` needs bounds for `timeout`, `concurrency` or `retries`");
        }
        Some(Self { every: fields.require("every")?.duration()?, timeout, concurrency, retries })
    }
}
