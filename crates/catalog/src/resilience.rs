//! How an operation's calls bear up when its upstream is slow or sick.

use std::time::Duration;

use crate::{Fields, Key, Keys, Setting, Shape};

/// The keys of a receptor or an operation that [`Resilience`] is read from, but for [`BACKGROUND`].
pub(crate) const KEYS: Keys = Keys::new(&[
    Key::new(
        "timeout",
        TIMEOUT,
        "How long one attempt may take: `fast` is 3 s, `medium` 10 s and `slow` 60 s. An hour at most.",
    )
    .default("medium"),
    Key::new("deadline", TIMEOUT, "How long a whole call may take; otherwise three time-outs and a second."),
    Key::new(
        "retry",
        Shape::Either(&[Shape::Only(false), Shape::Map(&RETRY)]),
        "When an attempt is made again; `false` for never.",
    ),
    Key::new(
        "breaker",
        Shape::Either(&[Shape::Only(false), Shape::Map(&BREAKER)]),
        "When a failing tool is given a rest; `false` for never.",
    ),
    Key::new("concurrency", Shape::at_least(1), "How many calls of one tool are sent at once.").default("100"),
    Key::new("queue", Shape::at_least(0), "How many more may wait.").default("200"),
]);

/// The one key of [`Resilience`] that a plan has too.
pub(crate) const BACKGROUND: Key = Key::new(
    "background",
    Shape::Boolean,
    "Whether callers are answered `pending` at once. Without it, only with `timeout: slow`.",
);

const TIMEOUT: Shape = Shape::Either(&[Shape::Choice(&TIMEOUTS), Shape::DURATION]);

const TIMEOUTS: [(&str, Duration); 3] =
    [("fast", Duration::from_secs(3)), ("medium", Duration::from_secs(10)), (SLOW, Duration::from_secs(60))];

const SLOW: &str = "slow";

const RETRY: Keys = Keys::new(&[
    Key::new("times", Shape::at_least(0), "The most retries of one call.").default("2"),
    Key::new("delay", Shape::DURATION, "The pause before the first retry.").default("200ms"),
    Key::new(
        "backoff",
        Shape::Choice(&IS_FIXED),
        "Whether a pause is a random part of a delay that doubles, or just `delay`.",
    )
    .default("exponential"),
    Key::new("budget", Shape::SHARE, "The share of a receptor's calls that may be retried in the long run.")
        .default("20%"),
]);

const IS_FIXED: [(&str, bool); 2] = [("exponential", false), ("fixed", true)];

const BREAKER: Keys = Keys::new(&[
    Key::new("failures", Shape::at_least(1), "The failures in a row that open it.").default("5"),
    Key::new("failure_rate", Shape::SHARE, "The share of failures in `window` that opens it.").default("50%"),
    Key::new("window", Shape::DURATION, "The time over which that share is taken.").default("10s"),
    Key::new("min_calls", Shape::at_least(1), "The calls that it takes to judge that share.").default("20"),
    Key::new("open", Shape::DURATION, "How long the first rest is.").default("30s"),
    Key::new("probes", Shape::at_least(1), "The calls that must then succeed.").default("3"),
]);

/// The key of `reach.yaml` that [`Concurrency`] is read from.
pub(crate) const CONCURRENCY: Key = Key::new("concurrency", Shape::Map(&PLACES), "How many calls are sent at once.");

const PLACES: Keys = Keys::new(&[
    Key::new("total", Shape::at_least(1), "The places for all calls.").default("1000"),
    Key::new("agents", Shape::SHARE, "The callers' share. The rest is kept for approvals and probes.").default("70%"),
    Key::new("receptor", Shape::at_least(1), "The places for one receptor; otherwise half of the callers' share."),
    Key::new("queue", Shape::at_least(0), "How many more calls may wait for a place.").default("1000"),
]);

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
        Self {
            timeout: KEYS.default_of("timeout", read_timeout),
            deadline: None,
            is_slow: false,
            background: None,
            retry: Retry::default(),
            breaker: Some(Breaker::default()),
            concurrency: KEYS.default_of("concurrency", |places| places.count()) as usize,
            queue: KEYS.default_of("queue", |places| places.count()) as usize,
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
        Self {
            timeout: fields.get("timeout").and_then(read_timeout).unwrap_or(self.timeout),
            deadline: fields.get("deadline").and_then(read_timeout).or(self.deadline),
            is_slow: fields.get("timeout").map_or(self.is_slow, |timeout| timeout.value() == SLOW),
            background: fields.boolean("background").or(self.background),
            retry: self.read_retry(fields),
            breaker: self.read_breaker(fields),
            concurrency: fields.count("concurrency").map_or(self.concurrency, |count| count as usize),
            queue: fields.count("queue").map_or(self.queue, |count| count as usize),
        }
    }

    fn read_retry(&self, fields: &Fields<'_>) -> Retry {
        if fields.is_off("retry") {
            return Retry { times: 0, ..self.retry };
        }
        fields.section("retry", |own| self.retry.overridden_by(own)).unwrap_or(self.retry)
    }

    fn read_breaker(&self, fields: &Fields<'_>) -> Option<Breaker> {
        if fields.is_off("breaker") {
            return None;
        }
        fields.section("breaker", |own| self.breaker.unwrap_or_default().overridden_by(own)).or(self.breaker)
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            times: RETRY.default_of("times", |times| times.count()),
            delay: RETRY.default_of("delay", |delay| delay.delay()),
            is_fixed: RETRY.default_of("backoff", |backoff| backoff.choice(&IS_FIXED)),
            budget: RETRY.default_of("budget", |budget| budget.share()),
        }
    }
}

impl Retry {
    fn overridden_by(self, fields: &Fields<'_>) -> Self {
        Self {
            times: fields.count("times").unwrap_or(self.times),
            delay: fields.get("delay").and_then(|delay| delay.delay()).unwrap_or(self.delay),
            is_fixed: fields.get("backoff").and_then(|backoff| backoff.choice(&IS_FIXED)).unwrap_or(self.is_fixed),
            budget: fields.get("budget").and_then(|budget| budget.share()).unwrap_or(self.budget),
        }
    }
}

impl Default for Breaker {
    fn default() -> Self {
        Self {
            failures: BREAKER.default_of("failures", |failures| failures.count()),
            failure_rate: BREAKER.default_of("failure_rate", |rate| rate.share()),
            window: BREAKER.default_of("window", |window| window.period()),
            min_calls: BREAKER.default_of("min_calls", |calls| calls.count()),
            open: BREAKER.default_of("open", |open| open.period()),
            probes: BREAKER.default_of("probes", |probes| probes.count()),
        }
    }
}

impl Breaker {
    fn overridden_by(self, fields: &Fields<'_>) -> Self {
        Self {
            failures: fields.count("failures").unwrap_or(self.failures),
            failure_rate: fields.get("failure_rate").and_then(|rate| rate.share()).unwrap_or(self.failure_rate),
            window: fields.get("window").and_then(|window| window.period()).unwrap_or(self.window),
            min_calls: fields.count("min_calls").unwrap_or(self.min_calls),
            open: fields.get("open").and_then(|open| open.period()).unwrap_or(self.open),
            probes: fields.count("probes").unwrap_or(self.probes),
        }
    }
}

impl Concurrency {
    pub(crate) fn read(fields: &Fields<'_>) -> Self {
        let share = fields.or_default("agents", |agents| agents.share());
        if let Some(agents) = fields.get("agents")
            && share >= 1.0
        {
            agents.warn("with all places open to callers, none is kept for approvals and probes");
        }
        let total = fields.count_or_default("total");
        let agents = ((f64::from(total) * share).round() as usize).max(1);
        let receptor = fields.count("receptor");
        Self {
            total: total as usize,
            agents,
            receptor: receptor.map_or(agents.div_ceil(2), |count| count as usize),
            queue: fields.count_or_default("queue") as usize,
            is_receptor_shared: receptor.is_some(),
        }
    }
}

fn read_timeout(setting: Setting<'_>) -> Option<Duration> {
    match setting.value().as_str() {
        Some(word) if word.starts_with(char::is_alphabetic) => setting.choice(&TIMEOUTS),
        _ => setting.period(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::read;

    fn overridden(inherited: &Resilience, yaml: &str) -> Resilience {
        const SHAPE: Shape = Shape::Map(&Keys::new(&[BACKGROUND]).including(&[&KEYS]));
        let (resilience, messages) = read(yaml, &SHAPE, |root| inherited.overridden_by(&root.fields().unwrap()));
        assert_eq!(messages, [""; 0]);
        resilience
    }

    #[test]
    fn an_operation_overrides_only_what_it_names() {
        // The receptor and the operation; then the retries, the failures that open the breaker, and the background.
        let cases = [
            ("{}", "{}", (2, Some(5), false)),
            ("retry: { times: 4 }", "retry: { delay: 1s }", (4, Some(5), false)),
            ("retry: { times: 4 }", "{ retry: false, breaker: false }", (0, None, false)),
            ("breaker: false", "{}", (2, None, false)),
            ("breaker: false", "breaker: { probes: 1 }", (2, Some(5), false)),
            ("timeout: slow", "{}", (2, Some(5), true)),
            ("timeout: slow", "timeout: 60s", (2, Some(5), false)),
            ("background: false", "timeout: slow", (2, Some(5), false)),
        ];
        for (receptor, operation, expected) in cases {
            let own = overridden(&overridden(&Resilience::default(), receptor), operation);
            let found = (own.retry.times, own.breaker.map(|breaker| breaker.failures), own.is_background());
            assert_eq!(found, expected, "{receptor} and {operation}");
        }
    }
}
