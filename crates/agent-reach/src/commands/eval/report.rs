//! The figures of an evaluation.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use crate::output::{show, show_table};

/// A suggested threshold loses at most one in this many of the requests that a tool suits.
const LOST_ONE_IN: usize = 20;
const LISTED_PAIRS: usize = 10;

/// What the search made of one request.
pub(super) struct Trial<'a> {
    pub(super) expected: &'a [String],
    pub(super) found: Vec<&'a str>,
    pub(super) relevance: f32,
    pub(super) tokens: usize,
}

#[derive(Serialize)]
pub(super) struct Report<'a> {
    requests: usize,
    tools: usize,
    top_1: f64,
    recall_at_5: f64,
    confused: Vec<Confusion<'a>>,
    tokens_of_all_tools: usize,
    tokens_with_preselection: usize,
    present: Threshold,
    suggested: Threshold,
}

#[derive(Serialize)]
struct Confusion<'a> {
    expected: &'a str,
    found: &'a str,
    count: usize,
}

#[derive(Serialize)]
struct Threshold {
    fits: f64,
    good_kept: f64,
    /// Absent if no request is labelled as one that no tool suits.
    unfit_refused: Option<f64>,
}

impl<'a> Report<'a> {
    /// Some of `trials` must expect a tool.
    pub(super) fn of(trials: &[Trial<'a>], tools: usize, tokens_of_all_tools: usize, fits: f32) -> Self {
        let (good, unfit): (Vec<&Trial<'a>>, Vec<&Trial<'a>>) =
            trials.iter().partition(|trial| !trial.expected.is_empty());
        let threshold = |fits: f32| {
            let passes = |trial: &Trial<'_>| trial.relevance >= fits && trial.relevance > 0.0;
            Threshold {
                fits: rounded(fits.into()),
                good_kept: mean(&good, |trial| passes(trial).into()).unwrap_or(0.0),
                unfit_refused: mean(&unfit, |trial| (!passes(trial)).into()),
            }
        };
        Self {
            requests: trials.len(),
            tools,
            top_1: mean(&good, |trial| trial.hits(1) as f64).unwrap_or(0.0),
            recall_at_5: mean(&good, |trial| trial.hits(5) as f64 / trial.expected.len() as f64).unwrap_or(0.0),
            confused: confusions(&good),
            tokens_of_all_tools,
            tokens_with_preselection: trials.iter().map(|trial| trial.tokens).sum::<usize>() / trials.len().max(1),
            present: threshold(fits),
            suggested: threshold(suggestion(&good, &unfit, fits)),
        }
    }

    pub(super) fn show(&self) -> Result<()> {
        let percent = |share: f64| format!("{:.1}%", share * 100.0);
        show(format!("Requests: {}. Tools: {}.", self.requests, self.tools))?;
        show(format!("Top-1: {}. Recall@5: {}.", percent(self.top_1), percent(self.recall_at_5)))?;
        show(format!(
            "Tokens, estimated: {} for all tools, {} for the best five.\n",
            self.tokens_of_all_tools, self.tokens_with_preselection
        ))?;
        let rows = [("present", &self.present), ("suggested", &self.suggested)].map(|(name, threshold)| {
            let refused = threshold.unfit_refused.map_or("none labelled".to_owned(), percent);
            [name.to_owned(), threshold.fits.to_string(), percent(threshold.good_kept), refused]
        });
        show_table(["THRESHOLD", "search.fits", "GOOD KEPT", "UNFIT REFUSED"], rows.into_iter())?;
        if self.confused.is_empty() {
            return Ok(());
        }
        show("")?;
        let rows = self
            .confused
            .iter()
            .take(LISTED_PAIRS)
            .map(|pair| [pair.expected.to_owned(), pair.found.to_owned(), pair.count.to_string()]);
        show_table(["EXPECTED", "RANKED FIRST", "TIMES"], rows)
    }
}

impl Trial<'_> {
    /// How many of the first `count` tools that were found are expected.
    fn hits(&self, count: usize) -> usize {
        self.found.iter().take(count).filter(|found| self.expected.iter().any(|name| name == *found)).count()
    }
}

/// The pairs of an expected tool and the wrong one that was ranked first, the commonest first.
fn confusions<'a>(good: &[&Trial<'a>]) -> Vec<Confusion<'a>> {
    let mut counts = BTreeMap::<(&str, &str), usize>::new();
    for trial in good.iter().filter(|trial| trial.hits(1) == 0) {
        let Some(found) = trial.found.first() else { continue };
        for expected in trial.expected {
            *counts.entry((expected, found)).or_default() += 1;
        }
    }
    let mut pairs: Vec<Confusion<'a>> =
        counts.into_iter().map(|((expected, found), count)| Confusion { expected, found, count }).collect();
    pairs.sort_by_key(|pair| std::cmp::Reverse(pair.count));
    pairs
}

/// A threshold halfway between the weakest good request that must be kept and the strongest unfit one below it.
/// Without unfit requests, nothing speaks for raising the `present` threshold.
fn suggestion(good: &[&Trial<'_>], unfit: &[&Trial<'_>], present: f32) -> f32 {
    let mut relevances: Vec<f32> = good.iter().map(|trial| trial.relevance).collect();
    relevances.sort_by(f32::total_cmp);
    // A request that matches nothing is lost at any threshold.
    let weakest =
        relevances.iter().skip(good.len() / LOST_ONE_IN).copied().find(|relevance| *relevance > 0.0).unwrap_or(present);
    let below = unfit.iter().map(|trial| trial.relevance).filter(|relevance| *relevance < weakest).reduce(f32::max);
    let threshold = below.map_or(weakest, |below| f32::midpoint(below, weakest));
    if below.is_none() && present <= weakest { present } else { ((threshold * 100.0).floor() / 100.0).min(100.0) }
}

fn mean(trials: &[&Trial<'_>], value: impl Fn(&Trial<'_>) -> f64) -> Option<f64> {
    if trials.is_empty() {
        return None;
    }
    let sum: f64 = trials.iter().map(|trial| value(trial)).sum();
    Some(rounded(sum / trials.len() as f64))
}

fn rounded(number: f64) -> f64 {
    (number * 1000.0).round() / 1000.0
}
