//! The settings for watching the gateway: sinks, metrics, the score, and the checks that run on a schedule.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use secrecy::SecretString;
use serde::Serialize;
use serde_json::json;
use url::Url;

use crate::secret::Secrets;
use crate::{Fields, GATEWAY, Key, Keys, Setting, Shape};

pub(crate) const KEYS: Keys = Keys::new(&[
    Key::new("log_format", Shape::Choice(&IS_JSON), "The form of the gateway's own messages.").default("text"),
    Key::new(
        "sinks",
        Shape::List(&Shape::Either(&[Shape::Map(&OTLP_SINK), Shape::Map(&LOG_SINK)])),
        "Where each call's event goes.",
    ),
    Key::new("metrics", Shape::Map(&METRICS), "A listener of its own for `/metrics`."),
    Key::new("score", Shape::Map(&SCORE), "How ReachScore is made."),
    Key::new("drift", Shape::Map(&DRIFT), "Compare the tools with their upstreams on a schedule."),
    Key::new(
        "tune",
        Shape::Refined(&Shape::Map(&TUNE), || json!({ "minProperties": 2 })),
        "Apply tuning proposals without a person, to the settings that have bounds here.",
    ),
]);

const IS_JSON: [(&str, bool); 2] = [("text", false), ("json", true)];

const OTLP: &str = "otlp";
const LOG: &str = "log";

const OTLP_SINK: Keys = Keys::new(&[
    Key::new("type", Shape::Word(OTLP), "Export spans over OTLP/HTTP.").required(),
    Key::new("url", Shape::URL, "The collector. Without a path, `/v1/traces` is used.").required(),
    Key::new("headers", Shape::Entries(&Shape::TEXT_OR_SECRET), "Headers that are sent to the collector."),
    CONTENT,
]);

const LOG_SINK: Keys = Keys::new(&[
    Key::new("type", Shape::Word(LOG), "Write one line of JSON for each call.").required(),
    Key::new("file", Shape::Text, "The file that lines are appended to; otherwise stderr."),
    CONTENT,
]);

const CONTENT: Key =
    Key::new("content", Shape::Boolean, "Whether arguments, results and the user's words go with each event.")
        .default("false");

const METRICS: Keys =
    Keys::new(&[
        Key::new("listen", Shape::ADDRESS, "The address at which metrics are served without a key.").required()
    ]);

const SCORE: Keys = Keys::new(&[Key::new("weights", Shape::Map(&WEIGHTS), "Its parts, which add up to 1.")]);

const WEIGHTS: Keys = Keys::new(&[
    Key::new("connect", WEIGHT, "The weight of the connect rate.").default("0.4").required(),
    Key::new("success", WEIGHT, "The weight of the success rate.").default("0.4").required(),
    Key::new("coverage", WEIGHT, "The weight of coverage.").default("0.2").required(),
]);

const WEIGHT: Shape = Shape::Number(0.0, 1.0);

const DRIFT: Keys = Keys::new(&[Key::new("every", Shape::DURATION, "The time between two comparisons.").required()]);

const TUNE: Keys = Keys::new(&[
    Key::new("every", Shape::DURATION, "The time between two rounds.").required(),
    Key::new("timeout", bounds(&Shape::Array(&Shape::DURATION)), "The lowest and highest `timeout`."),
    Key::new("concurrency", bounds(&Shape::Array(&Shape::Count(1, 100_000))), "The lowest and highest `concurrency`."),
    Key::new("retries", bounds(&Shape::Array(&Shape::Count(0, 100_000))), "The lowest and highest `retry.times`."),
]);

/// A `list` of exactly two items, which [`read_bounds`] reads.
const fn bounds(list: &'static Shape) -> Shape {
    Shape::Refined(list, || json!({ "minItems": 2, "maxItems": 2 }))
}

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
        let read_weights = |score: &Fields<'_>| score.section("weights", Weights::read)?;
        Self {
            logs_json: root.or_default("log_format", |format| format.choice(&IS_JSON)),
            weights: root.section("score", read_weights).flatten().unwrap_or_default(),
            sinks: read_sinks(root, secrets),
            metrics: root.section("metrics", |metrics| metrics.require("listen")?.address()).flatten(),
            drift_every: root.section("drift", |drift| drift.require("every")?.duration()).flatten(),
            tuning: root.section("tune", Tuning::read).flatten(),
        }
    }

    /// The span from which `call` makes its requests. One that is exported nowhere would tear the caller's trace in two.
    pub fn span_for(&self, call: &reach_core::Call) -> String {
        let is_exported = self.sinks.iter().any(|sink| matches!(sink.target, SinkTarget::Otlp(..)));
        match &call.parent_span {
            Some(parent) if !is_exported => parent.clone(),
            _ => reach_core::trace::span(&call.id),
        }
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

fn read_sinks(root: &Fields<'_>, secrets: &Secrets<'_>) -> Vec<Sink> {
    let mut sinks: Vec<Sink> = Vec::new();
    for item in root.list("sinks") {
        let Some(sink) = Sink::read(item, secrets) else { continue };
        if sinks.iter().any(|other| other.target.place() == sink.target.place()) {
            item.report("another sink has the same destination");
        }
        sinks.push(sink);
    }
    sinks
}

impl Sink {
    fn read(setting: Setting<'_>, secrets: &Secrets<'_>) -> Option<Self> {
        let fields = setting.fields()?;
        let target = match fields.require("type")?.word(&[OTLP, LOG])? {
            OTLP => read_collector(&fields, secrets),
            _ => Some(read_log(&fields, secrets)),
        };
        let content = fields.boolean_or_default("content");
        fields.finish();
        if content && let Some(SinkTarget::Log(Some(file))) = &target {
            keep_from_programs(file, secrets);
        }
        Some(Self { target: target?, content })
    }
}

/// Treats a `file` that holds arguments and results as a secret's. A stream, such as `/dev/stdout`, keeps nothing.
fn keep_from_programs(file: &Path, secrets: &Secrets<'_>) {
    let is_stream = file.starts_with("/dev") || file.starts_with("/proc") || (file.exists() && !file.is_file());
    if !is_stream {
        reach_core::locked(&secrets.project_files).secrets.insert(file.to_owned());
    }
}

fn read_log(fields: &Fields<'_>, secrets: &Secrets<'_>) -> SinkTarget {
    let file = fields.text("file").map(|file| secrets.folder.join(file));
    let folder = file.as_ref().and_then(|file| file.parent());
    if folder.is_some_and(|folder| !folder.is_dir()) {
        fields.owner().warn("the folder of this sink's `file` does not exist, so its events are dropped");
    }
    SinkTarget::Log(file)
}

fn read_collector(fields: &Fields<'_>, secrets: &Secrets<'_>) -> Option<SinkTarget> {
    let headers: Vec<_> = fields.entries("headers").into_iter().map(|entry| read_header(entry, secrets)).collect();
    let mut url = fields.require("url")?.url()?;
    if url.path() == "/" {
        url.set_path("/v1/traces");
    }
    Some(SinkTarget::Otlp(url, headers.into_iter().collect::<Option<_>>()?))
}

fn read_header(entry: Setting<'_>, secrets: &Secrets<'_>) -> Option<(String, SecretString)> {
    let value = if entry.is_map() {
        let secret = secrets.optional(entry, GATEWAY)?;
        secret.inspect_err(|why| entry.warn(format!("this sink is off: {why}"))).ok()?
    } else {
        entry.text()?.into()
    };
    if !reach_outbound::is_header(entry.name(), &value) {
        return entry.error(format!("`{}` cannot be sent as a header", entry.name()));
    }
    Some((entry.name().to_owned(), value))
}

impl Default for Weights {
    fn default() -> Self {
        let weight = |name| WEIGHTS.default_of(name, |weight| weight.number());
        Self { connect: weight("connect"), success: weight("success"), coverage: weight("coverage") }
    }
}

impl Weights {
    fn read(fields: &Fields<'_>) -> Option<Self> {
        let [connect, success, coverage] =
            ["connect", "success", "coverage"].map(|name| fields.require(name)?.number());
        let weights = Self { connect: connect?, success: success?, coverage: coverage? };
        let sum = weights.connect + weights.success + weights.coverage;
        if (sum - 1.0).abs() >= 1e-6 {
            return fields.owner().error("the weights must add up to 1");
        }
        Some(weights)
    }
}

impl Tuning {
    fn read(fields: &Fields<'_>) -> Option<Self> {
        let timeout = read_bounds(fields, "timeout", |bound| bound.period().map(reach_core::millis));
        let concurrency = read_bounds(fields, "concurrency", read_count_bound);
        let retries = read_bounds(fields, "retries", read_count_bound);
        if !fields.has_any(&["timeout", "concurrency", "retries"]) {
            fields.owner().report("`tune` needs bounds for `timeout`, `concurrency` or `retries`");
        }
        Some(Self { every: fields.require("every")?.duration()?, timeout, concurrency, retries })
    }
}

fn read_bounds(
    fields: &Fields<'_>,
    name: &'static str,
    read_bound: fn(Setting<'_>) -> Option<u64>,
) -> Option<RangeInclusive<u64>> {
    let setting = fields.get(name)?;
    let bounds: Vec<u64> = setting.list().into_iter().map(read_bound).collect::<Option<_>>()?;
    match bounds[..] {
        [least, most] if least <= most => Some(least..=most),
        _ => setting.error(format!("`{name}` must be a list of two bounds, the lower one first")),
    }
}

fn read_count_bound(bound: Setting<'_>) -> Option<u64> {
    let Shape::Count(least, most) = *bound.shape() else { return bound.misdeclared("count") };
    let count = bound.value().as_u64().filter(|count| (least..=most).contains(count));
    count.or_else(|| bound.must_be(format!("whole numbers from {least} to {most}")))
}
