//! Charges for patterns that can backtrack. The library limits that for one value, but not for all of them together,
//! and does not tell how much one took. So a text is first matched under small limits, to learn what it costs.

use std::sync::OnceLock;

use jsonschema::PatternOptions;
use jsonschema::error::ValidationErrorKind as Kind;
use reach_core::work::charge;
use serde_json::{Value, json};

/// How often a pattern with look-around or back-references may backtrack on one value.
pub(super) const BACKTRACK_LIMIT: usize = 100_000;

const TRIAL_LIMITS: [usize; 6] = [16, 64, 256, 1024, 4096, 16_384];

/// Each attempt may read the text again, and a step pays for this much of it.
const BYTES_PER_STEP: usize = 128;

/// A pattern that the engine for linear time cannot take.
#[derive(Debug)]
pub(super) struct Backtracking {
    pattern: String,
    /// The pattern under each of the [`TRIAL_LIMITS`], compiled when it is first needed.
    trials: [OnceLock<Option<jsonschema::Validator>>; TRIAL_LIMITS.len()],
}

impl Backtracking {
    /// `pattern`, if it can backtrack.
    pub(super) fn of(pattern: &str) -> Option<Self> {
        let has_group = ["(?=", "(?!", "(?<=", "(?<!", "(?>"].iter().any(|group| pattern.contains(group));
        let mut escapes = pattern.split('\\').skip(1);
        let has_escape = escapes.any(|escape| escape.starts_with(|c| matches!(c, '1'..='9' | 'k' | 'b' | 'B')));
        (has_group || has_escape).then(|| Self { pattern: pattern.to_owned(), trials: Default::default() })
    }

    /// Charges for matching `text`.
    pub(super) fn charge_for(&self, text: &str) {
        let per_attempt = 1 + text.len() / BYTES_PER_STEP;
        let text = Value::from(text);
        for (limit, trial) in TRIAL_LIMITS.into_iter().zip(&self.trials) {
            charge(limit.saturating_mul(per_attempt));
            let Some(trial) = trial.get_or_init(|| self.compile(limit)) else { return };
            let fault = trial.validate(&text).err();
            if !fault.is_some_and(|fault| matches!(fault.kind(), Kind::BacktrackLimitExceeded { .. })) {
                return;
            }
        }
        charge(BACKTRACK_LIMIT.saturating_mul(per_attempt));
    }

    fn compile(&self, limit: usize) -> Option<jsonschema::Validator> {
        let options = jsonschema::options().with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(limit));
        options.build(&json!({ "pattern": self.pattern })).ok()
    }
}
