//! The server settings in `reach.yaml`.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use jiff::tz::TimeZone;
use reach_arguments::Language;
use url::{Origin, Url};

use crate::{Fields, Setting};

const HOUR: Duration = Duration::from_secs(3600);

/// The JSON parser stops at 128, and a request's arguments lie a few levels inside its envelope.
const MAX_DEPTH: u64 = 100;

/// How the gateway runs.
#[derive(Debug, Clone)]
pub struct Settings {
    /// Where `reach serve` listens.
    pub listen: SocketAddr,
    /// How callers reach it, if not at `listen`.
    pub public_url: Option<Url>,
    /// The web pages that may call it, besides its own.
    pub allowed_origins: Vec<Origin>,
    /// What is refused for its size.
    pub limits: Limits,
    /// How long a held call waits.
    pub approval_expiry: Duration,
    /// How long the result of a read or a refusal can be fetched.
    pub keep_reads: Duration,
    /// How long a write's result and idempotency key last.
    pub keep_writes: Duration,
    /// Whether a read is refused when it cannot be recorded.
    pub strict_audit: bool,
    /// The language of questions, unless a call names one.
    pub language: Language,
    /// The time zone of dates, unless a call names one.
    pub zone: Option<TimeZone>,
}

/// What is refused for its size. Sizes are in bytes.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// A request's body.
    pub request: usize,
    /// The nesting of a request's body.
    pub depth: usize,
    /// An upstream's reply, after decompression.
    pub reply: usize,
    /// A result, past which it is trimmed.
    pub result: usize,
    /// An OpenAPI document or a receptor file.
    pub document: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { request: 4 << 20, depth: 64, reply: 16 << 20, result: 64 << 10, document: 128 << 20 }
    }
}

impl Settings {
    pub(crate) fn read(root: &Fields<'_>) -> Self {
        if let Some(version) = root.require("version").filter(|version| version.value() != 1) {
            version.must_be::<()>("1");
        }
        let duration = |fields: &Fields<'_>, key| fields.get(key).and_then(|setting| setting.duration());
        let (keep_reads, keep_writes) =
            root.section("retention", |keep| (duration(keep, "reads"), duration(keep, "writes"))).unwrap_or_default();
        Self {
            listen: root.get("listen").and_then(read_address).unwrap_or((Ipv4Addr::LOCALHOST, 7800).into()),
            public_url: root.get("public_url").and_then(|url| url.url()),
            allowed_origins: root.list("allowed_origins").iter().filter_map(|url| Some(url.url()?.origin())).collect(),
            limits: root.section("limits", Limits::read).unwrap_or_default(),
            approval_expiry: root
                .section("approval", |fields| duration(fields, "expiry"))
                .flatten()
                .unwrap_or(24 * HOUR),
            keep_reads: keep_reads.unwrap_or(HOUR),
            keep_writes: keep_writes.unwrap_or(24 * HOUR),
            strict_audit: root.section("audit", |audit| audit.boolean("strict")).flatten().unwrap_or(false),
            language: root.get("locale").and_then(read_language).unwrap_or(Language::English),
            zone: root.get("timezone").and_then(read_zone),
        }
    }

    /// The URL under which the routes are found, without a slash at its end.
    pub fn url(&self) -> String {
        match &self.public_url {
            Some(url) => url.as_str().trim_end_matches('/').to_owned(),
            None if self.listen.ip().is_unspecified() => {
                format!("http://{}:{}", Ipv4Addr::LOCALHOST, self.listen.port())
            }
            None => format!("http://{}", self.listen),
        }
    }
}

impl Limits {
    fn read(fields: &Fields<'_>) -> Self {
        let default = Self::default();
        let size = |key, default| fields.get(key).and_then(|setting| setting.size()).unwrap_or(default);
        let depth = |setting: Setting<'_>| {
            let depth = setting.value().as_u64().filter(|depth| (4..=MAX_DEPTH).contains(depth));
            depth
                .map(|depth| depth as usize)
                .or_else(|| setting.must_be(format!("a whole number from 4 to {MAX_DEPTH}")))
        };
        Self {
            request: size("request", default.request),
            depth: fields.get("depth").and_then(depth).unwrap_or(default.depth),
            reply: size("reply", default.reply),
            result: size("result", default.result),
            document: size("document", default.document),
        }
    }
}

fn read_address(setting: Setting<'_>) -> Option<SocketAddr> {
    let address = setting.value().as_str().and_then(|text| text.replace("localhost:", "127.0.0.1:").parse().ok());
    address.or_else(|| setting.must_be("an address and a port, such as 127.0.0.1:7800"))
}

fn read_language(setting: Setting<'_>) -> Option<Language> {
    setting.choice(&[("en", Language::English), ("zh", Language::Chinese), ("zh-CN", Language::Chinese)])
}

fn read_zone(setting: Setting<'_>) -> Option<TimeZone> {
    TimeZone::get(setting.text()?).ok().or_else(|| setting.must_be("an IANA time zone, such as Asia/Shanghai"))
}
