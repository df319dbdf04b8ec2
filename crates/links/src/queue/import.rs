//! `reach init --source queue`: offers a stream's subjects and consumers, or else examples to fill in.

use reach_catalog::Receptor;
use serde_json::{Map, json};

use super::{Queue, read_broker};
use crate::address;
use crate::attempt::Attempt;
use crate::import::{Draft, Entry, Exploration, Import, Source};
use crate::offers::{Offer, with_ids};

impl Source for Queue {
    fn origin_key(&self) -> &'static str {
        "id"
    }

    fn draft(&self, spec: &str, import: &Import) -> Result<Vec<Draft>, String> {
        let mut draft = address::draft(spec, import)?;
        let mut url: url::Url = spec.parse().map_err(|_| "--spec is no URL")?;
        let is_nats = !url.scheme().starts_with("amqp");
        if !is_nats {
            return Ok(vec![draft]);
        }
        let mut token = draft.supplied("token", import);
        // In a URL for NATS, a user without a password is a token.
        if !url.username().is_empty() && !draft.keys.contains_key("password") {
            token = Some(draft.secret("token", &address::decoded(url.username())));
            _ = url.set_username("");
            draft.set("url", json!(url.as_str()));
        }
        if let Some(token) = token {
            draft.set("token", token);
        }
        Ok(vec![draft])
    }

    fn explore(&self, receptor: &Receptor<'_>, _: &Import) -> Option<Exploration> {
        let broker = read_broker(receptor)?;
        let is_new = receptor.operations.is_none();
        let attempt = Attempt::exploring(receptor, broker.address().masker.clone(), None);
        Some(Box::pin(async move {
            let mut found = attempt.explore(broker.explore(&attempt)).await?;
            if found.offers.is_empty() && is_new {
                found.offers = vec![
                    publishing("example"),
                    pulling(if broker.address().scheme().starts_with("amqp") { "example" } else { "STREAM/example" }),
                ];
                found.offers[0].item.keys["enabled"] = json!(false);
                found.notes.push(
                    "the broker lists nothing, so there are two disabled examples; put your own names in them"
                        .to_owned(),
                );
            } else if is_new && found.offers.iter().any(|offer| offer.item.keys.get("pull").is_some()) {
                found.notes.push(
                    "a pull takes messages from whoever else reads that consumer, so each starts disabled".to_owned(),
                );
            }
            found.offers = with_ids(&attempt.receptor, found.offers);
            for offer in &mut found.offers {
                offer.origin = offer.id.clone();
            }
            Ok(found)
        }))
    }
}

/// Each wildcard in `subject` becomes an argument.
pub(super) fn publishing(subject: &str) -> Offer<Entry> {
    let mut properties = Map::new();
    let mut steps = Vec::new();
    for (number, step) in (1..).zip(subject.split('.')) {
        if !matches!(step, "*" | ">") {
            steps.push(step.to_owned());
            continue;
        }
        let description = format!("Part {number} of the subject {subject}.");
        properties.insert(format!("part{number}"), json!({ "type": "string", "description": description }));
        steps.push(format!("{{part{number}}}"));
    }
    let pattern = steps.join(".");
    properties.insert("message".to_owned(), json!({ "description": "Text, or any JSON." }));
    offer(
        format!("publish_{subject}"),
        json!({ "publish": pattern, "body": "message", "parameters": { "properties": properties } }),
    )
}

pub(super) fn pulling(source: &str) -> Offer<Entry> {
    offer(format!("pull_{source}"), json!({ "pull": source, "enabled": false }))
}

fn offer(id: String, keys: serde_json::Value) -> Offer<Entry> {
    Offer { origin: id.clone(), id, item: Entry { keys, ..Entry::default() } }
}
