//! How an operation's calls bear up when its upstream is slow or sick.

use std::time::Duration;

use crate::{Fields, Setting};

const TIMEOUTS: [(&str, Duration); 3] =
    [("fast", Duration::from_secs(3)), ("medium", DEFAULT_TIMEOUT), ("slow", Duration::from_secs(60))];
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST: Duration = Duration::from_secs(3600);

/// The bounds on one tool's calls.
#[derive(Debug, Clone)]
pub struct Resilience {
    /// How long one attempt may take.
    pub timeout: Duration,
    deadline: Option<Duration>,
    is_slow: bool,
    background: Option<bool>,
    /// When an attempt is made again.
    pub retry: Retry,
    /// When the tool is given a rest, unless never.
    pub breaker: Option<Breaker>,
    /// How many of its calls are sent at once.
    pub concurrency: usize,
    /// How many more may wait.
    pub queue: usize,
}

/// When an attempt is made again.
#[derive(Debug, Clone, Copy)]
pub struct Retry {
    /// How often, at most.
    pub times: u32,
    /// The pause before the first retry.
    pub delay: Duration,
    /// Whether every pause is just that, instead of a random part of one that doubles.
    pub is_fixed: bool,
    /// The share of a receptor's calls that may be retried in the long run.
    pub budget: f64,
}

/// When a tool is given a rest.
#[derive(Debug, Clone, Copy)]
pub struct Breaker {
    /// After this many failures in a row.
    pub failures: u32,
    /// Or when this share of the calls in `window` have failed.
    pub failure_rate: f64,
    /// See `failure_rate`.
    pub window: Duration,
    /// How many calls it takes to judge that share.
    pub min_calls: u32,
    /// How long the first rest is.
    pub open: Duration,
    /// How many calls must then succeed.
    pub probes: u32,
}

/// How many calls the gateway sends at once.
#[derive(Debug, Clone, Copy)]
pub struct Concurrency {
    /// In all.
    pub total: usize,
    /// For callers. The rest is kept for approvals and probes.
    pub agents: usize,
    /// To one receptor.
    pub receptor: usize,
    /// Whether `receptor` was set, and so is for all nodes together. The default is a part of one node's own places.
    pub is_receptor_shared: bool,
    /// How many more may wait for each of these.
    pub queue: usize,
}

impl Default for Resilience {
    fn default() -> Self {
        let retry = Retry { times: 2, delay: Duration::from_millis(200), is_fixed: false, budget: 0.2 };
        Self {
            timeout: DEFAULT_TIMEOUT,
            deadline: None,
            is_slow: false,
            background: None,
            retry,
            breaker: Some(Breaker::DEFAULT),
            concurrency: 100,
            queue: 200,
        }
    }
}

impl Resilience {
    /// How long a whole call may take, with its waiting and its retries.
    pub fn deadline(&self) -> Duration {
        // The second is for the pauses between three attempts.
        self.deadline.unwrap_or(self.timeout * 3 + Duration::from_secs(1))
    }

    /// Whether a call is answered `pending` at once, unless its caller says otherwise.
    pub fn is_background(&self) -> bool {
        self.background.unwrap_or(self.is_slow)
    }

    pub(crate) fn overridden_by(&self, fields: &Fields<'_>) -> Self {
        let is_off = |key| fields.get(key).is_some_and(|setting| setting.value() == false);
        let retry = if is_off("retry") {
            Some(Retry { times: 0, ..self.retry })
        } else {
            fields.section("retry", |own| self.retry.overridden_by(own))
        };
        let breaker = || {
            fields
                .section("breaker", |own| self.breaker.unwrap_or(Breaker::DEFAULT).overridden_by(own))
                .or(self.breaker)
        };
        Self {
            timeout: fields.get("timeout").and_then(read_timeout).unwrap_or(self.timeout),
            deadline: fields.get("deadline").and_then(read_timeout).or(self.deadline),
            is_slow: fields.get("timeout").map_or(self.is_slow, |timeout| timeout.value() == "slow"),
            background: fields.boolean("background").or(self.background),
            retry: retry.unwrap_or(self.retry),
            breaker: if is_off("breaker") { None } else { breaker() },
            concurrency: fields.count("concurrency", 1).map_or(self.concurrency, |count| count as usize),
            queue: fields.count("queue", 0).map_or(self.queue, |count| count as usize),
        }
    }
}

impl Retry {
    fn overridden_by(self, fields: &Fields<'_>) -> Self {
        let is_fixed = fields.get("backoff").and_then(|kind| kind.choice(&[("exponential", false), ("fixed", true)]));
        Self {
            times: fields.count("times", 0).unwrap_or(self.times),
            delay: fields.get("delay").and_then(read_delay).unwrap_or(self.delay),
            is_fixed: is_fixed.unwrap_or(self.is_fixed),
            budget: fields.share("budget").unwrap_or(self.budget),
        }
    }
}

impl Breaker {
    const DEFAULT: Self = Self {
        failures: 5,
        failure_rate: 0.5,
        window: Duration::from_secs(10),
        min_calls: 20,
        open: Duration::from_secs(30),
        probes: 3,
    };

    fn overridden_by(self, fields: &Fields<'_>) -> Self {
        Self {
            failures: fields.count("failures", 1).unwrap_or(self.failures),
            failure_rate: fields.share("failure_rate").unwrap_or(self.failure_rate),
            window: fields.get("window").and_then(read_period).unwrap_or(self.window),
            min_calls: fields.count("min_calls", 1).unwrap_or(self.min_calls),
            open: fields.get("open").and_then(read_period).unwrap_or(self.open),
            probes: fields.count("probes", 1).unwrap_or(self.probes),
        }
    }
}

impl Concurrency {
    pub(crate) fn read(root: &Fields<'_>) -> Self {
        let read = |own: &Fields<'_>| {
            let share = own.share("agents");
            if let Some(agents) = own.get("agents").filter(|_| share >= Some(1.0)) {
                agents.warn("with all places open to callers, none is kept for approvals and probes");
            }
            (own.count("total", 1), share, own.count("receptor", 1), own.count("queue", 0))
        };
        let (total, share, receptor, queue) = root.section("concurrency", read).unwrap_or_default();
        let total = total.unwrap_or(1000);
        let agents = ((f64::from(total) * share.unwrap_or(0.7)).round() as usize).max(1);
        Self {
            total: total as usize,
            agents,
            receptor: receptor.map_or(agents.div_ceil(2), |count| count as usize),
            queue: queue.unwrap_or(1000) as usize,
            is_receptor_shared: receptor.is_some(),
        }
    }
}

fn read_timeout(setting: Setting<'_>) -> Option<Duration> {
    match setting.value().as_str() {
        Some(word) if word.starts_with(char::is_alphabetic) => setting.choice(&TIMEOUTS),
        _ => read_period(setting),
    }
}

pub(crate) fn read_period(setting: Setting<'_>) -> Option<Duration> {
    Some(setting.duration()?).filter(|period| *period <= LONGEST).or_else(|| setting.must_be("an hour at most"))
}

/// A period that may be none at all.
pub(crate) fn read_delay(setting: Setting<'_>) -> Option<Duration> {
    setting
        .value()
        .as_str()
        .and_then(reach_core::parse_duration)
        .filter(Duration::is_zero)
        .or_else(|| read_period(setting))
}
