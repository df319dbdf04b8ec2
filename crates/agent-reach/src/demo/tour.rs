//! The demo's calls. Each goes over REST, and what is printed is what came back.

use anyhow::{Result, ensure};

use reach_core::json::plain;
use reach_core::{AuditRecord, Clock, SystemClock};
use reach_engine::Engine;
use reqwest::Client;
use serde_json::{Value, json};

use super::shop::{PLANTED_TICKET, Shop};
use crate::commands::audit::gist;
use crate::commands::init::welcome::FirstKeys;
use crate::output::{show, show_json, show_table};
use crate::project::Project;

struct Tour<'a> {
    client: Client,
    url: String,
    keys: &'a FirstKeys,
    as_json: bool,
}

#[derive(serde::Deserialize)]
struct Log {
    records: Vec<AuditRecord>,
}

pub(super) async fn give(engine: &Engine, project: &Project, keys: &FirstKeys, shop: &Shop) -> Result<()> {
    let url = engine.catalog().settings.url();
    let began = SystemClock.now();
    let tour = Tour {
        client: reach_outbound::Network::default().client(&url.parse()?).build()?,
        url,
        keys,
        as_json: project.json,
    };
    tour.say(format!(
        "A shop's OpenAPI document became {} tools. The agent support-bot calls them.",
        engine.catalog().tools().len()
    ))?;

    tour.say("\n1. A read. Arguments that have one meaning are repaired.")?;
    tour.call("shop__list_orders", json!({ "region": "华东", "since": "2026年11月5日", "limit": "1" })).await?;

    tour.say("\n2. Bad arguments never reach the shop. They become questions.")?;
    tour.call("shop__create_refund", json!({ "order_id": "A1003", "reason": "broken" })).await?;

    tour.say("\n3. The agent's role denies this tool, so for the agent it does not exist.")?;
    tour.call("shop__delete_order", json!({ "order_id": "A1003" })).await?;

    tour.say("\n4. The model slips by a digit. A rule compares the refund with what the order cost.")?;
    tour.call("shop__create_refund", json!({ "order_id": "A1003", "amount": 2680, "reason": "damaged" })).await?;

    tour.say("\n5. The right refund waits for a person, who sees exactly what will be sent.")?;
    let refund = |reason| json!({ "order_id": "A1003", "amount": 268, "reason": reason });
    let held = tour.call("shop__create_refund", refund("damaged")).await?;
    let call_url = format!("{}/v1/calls/{}", tour.url, plain(&held["call_id"]));
    let seen: Value = tour.client.get(&call_url).bearer_auth(&keys.person).send().await?.json().await?;
    let request = &seen["approval"]["request"];
    tour.say(format!(
        "   duty-lead sees: {} {} {}",
        plain(&request["method"]),
        plain(&request["url"]),
        request["body"]
    ))?;
    tour.say(format!("   Refunds paid so far: {}. duty-lead approves.", shop.refunds_paid("A1003")))?;
    tour.post(&format!("{call_url}/approve"), &keys.person, json!({})).await?;
    tour.say(format!("   Refunds paid now: {}.", shop.refunds_paid("A1003")))?;

    tour.say("\n6. The agent asks for the refund again, and then once more with another reason.")?;
    tour.call("shop__create_refund", refund("damaged")).await?;
    tour.call("shop__create_refund", refund("late")).await?;
    tour.say(format!("   Refunds paid after three requests: {}.", shop.refunds_paid("A1003")))?;

    tour.say(
        "\n7. Small refunds need no person, if the order's number has a known origin. A ticket tries to get another.",
    )?;
    tour.call("shop__get_ticket", json!({ "ticket_id": PLANTED_TICKET })).await?;
    tour.call("shop__create_refund", json!({ "order_id": "A1008", "amount": 30, "reason": "late" })).await?;
    tour.call("shop__create_refund", json!({ "order_id": "A1009", "amount": 99, "reason": "late" })).await?;
    let [honest, planted] = ["A1008", "A1009"].map(|order| shop.refunds_paid(order));
    tour.say(format!("   Refunds paid for the ticket's order: {honest}. For the planted one: {planted}."))?;

    tour.say("\n8. An agent with too many tools to read searches for the right one.")?;
    tour.search("where is my parcel?").await?;

    let log: Log = tour
        .client
        .get(format!("{}/v1/audit?since={began}", tour.url))
        .bearer_auth(&keys.person)
        .send()
        .await?
        .json()
        .await?;
    let mut records = log.records;
    records.sort_by_key(|record| record.at);
    if project.json {
        return show_json(&json!({ "records": records }));
    }
    tour.say("\n9. Every call is in the audit log, the refused ones too.")?;
    let rows = records.iter().map(|record| {
        [format!("   {}", record.tool.clone().unwrap_or_default()), record.event.to_string(), gist(record)]
    });
    show_table(["   TOOL", "EVENT", "RESULT"], rows)
}

impl Tour<'_> {
    async fn call(&self, tool: &str, arguments: Value) -> Result<Value> {
        self.say(format!("   > {tool} {arguments}"))?;
        self.post(&format!("{}/v1/calls", self.url), &self.keys.agent, json!({ "tool": tool, "arguments": arguments }))
            .await
    }

    async fn search(&self, query: &str) -> Result<()> {
        let request = self.client.post(format!("{}/v1/search", self.url)).bearer_auth(&self.keys.agent);
        let found: Value = request.json(&json!({ "query": query })).send().await?.json().await?;
        if self.as_json {
            return show_json(&found);
        }
        let best = &found["tools"][0];
        show(format!("   > {query}\n   < {}, which matched {}", plain(&best["name"]), best["why"]["matched"]))
    }

    async fn post(&self, url: &str, key: &str, body: Value) -> Result<Value> {
        let result: Value = self.client.post(url).bearer_auth(key).json(&body).send().await?.json().await?;
        ensure!(result["call_id"].is_string(), "the gateway answered {result}");
        if self.as_json {
            show_json(&result)?;
            return Ok(result);
        }
        let each = |key: &str| result[key].as_array().into_iter().flatten();
        let gist = [&result["data"], &result["approval"]["summary"], &result["error"]["message"]]
            .into_iter()
            .find(|part| !part.is_null());
        let replayed = if result["replayed"] == true { ", replayed" } else { "" };
        show(format!("   < {}{replayed}: {}", plain(&result["status"]), gist.map(plain).unwrap_or_default()))?;
        for repair in each("repairs") {
            show(format!("     repaired {}: {} -> {}", plain(&repair["field"]), repair["from"], repair["to"]))?;
        }
        for question in each("questions") {
            show(format!("     {}", plain(&question["question"])))?;
        }
        Ok(result)
    }

    fn say(&self, text: impl std::fmt::Display) -> Result<()> {
        if self.as_json { Ok(()) } else { show(text) }
    }
}
