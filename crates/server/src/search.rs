//! The answer to a search, which is the same at every door.

use reach_catalog::Offer;
use reach_search::{Hit, Ranking, SearchError};
use serde_json::{Value, json};

/// How many tools a search gives, unless it says.
pub const DEFAULT_HITS: usize = 5;

/// `{tools, fits}`, with each tool ready to be handed to a model as `for_model` has it.
pub fn found<'a>(ranking: &Ranking<'a>, limit: usize, for_model: impl Fn(Offer<'a>) -> Value) -> Value {
    let describe = |(offer, hit): (Offer<'a>, Hit<'a>)| {
        let mut described = json!(hit);
        if let Offer::Group(group, choices) = &offer {
            let best = choices.iter().find(|(_, tool)| tool.name == hit.tool.name).map(|(value, _)| value);
            described["arguments"] = json!({ &group.argument: best });
        }
        described["tool"] = for_model(offer);
        described
    };
    let mut answer = Value::from_iter([("tools", ranking.offers(limit).into_iter().map(describe).collect::<Value>())]);
    answer["fits"] = ranking.fits().into();
    if let Some(warning) = ranking.warning {
        answer["warning"] = warning.into();
    }
    answer
}

pub(crate) fn limit(asked: Option<i64>, most: usize) -> Result<usize, SearchError> {
    let limit =
        asked.map_or(Some(DEFAULT_HITS), |limit| limit.try_into().ok()).filter(|limit| (1..=most).contains(limit));
    limit.ok_or_else(|| SearchError::Invalid(format!("`limit` must be from 1 to {most}.")))
}
