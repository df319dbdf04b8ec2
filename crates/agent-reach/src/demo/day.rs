//! Fills the demo's console: a day of real calls, made in a few seconds on a clock that is set back.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use jiff::Timestamp;
use reach_catalog::Caller;
use reach_core::{ActionRequest, ActionResult, Clock, Context, Feedback, Rating, Routing, Stage, SystemClock, Verdict};
use reach_engine::rollouts::{self, RolloutChange};
use reach_engine::{Answer, Engine};
use serde_json::{Value, json};

use crate::project::{Project, Warnings, caller_named};

/// How many customers come in each hour.
const CUSTOMERS: [usize; 24] = [3, 2, 2, 1, 2, 3, 5, 8, 11, 13, 12, 10, 8, 9, 12, 14, 13, 11, 9, 10, 12, 10, 9, 8];

/// How many minutes the clock is behind.
struct Behind(AtomicU64);

impl Clock for Behind {
    fn now(&self) -> Timestamp {
        SystemClock.now() - Duration::from_mins(self.0.load(Ordering::Relaxed))
    }
}

/// One customer's conversation with the agent.
struct Visit<'a> {
    engine: &'a Arc<Engine>,
    agent: &'a Arc<Caller>,
    lead: &'a Arc<Caller>,
    number: usize,
}

pub(super) async fn play(project: &Project) -> Result<()> {
    let catalog = project.catalog(Warnings::Show).await?;
    let clock = Arc::new(Behind(AtomicU64::new(24 * 60)));
    let agent = caller_named(&catalog, "support-bot")?;
    let lead = caller_named(&catalog, "duty-lead")?;
    let shadow = RolloutChange {
        version: "v2".to_owned(),
        stage: Stage::Shadow,
        users: Vec::new(),
        percent: None,
        max_error_rate: Some(0.1),
        window: None,
    };
    let tools = Vec::from_iter(catalog.tool("shop__list_orders"));
    rollouts::set(&*project.store().await?, &tools, &shadow, &lead.name, clock.now()).await?;
    let engine = Engine::start(catalog, project.store().await?, clock.clone());
    let visit = |number| Visit { engine: &engine, agent: &agent, lead: &lead, number };
    let mut numbers = 0..;
    for (hours_ago, customers) in (0..24).rev().zip(CUSTOMERS) {
        for sixth in (0..6).rev() {
            clock.0.store(hours_ago * 60 + sixth as u64 * 10 + 3, Ordering::Relaxed);
            try_join_all(numbers.by_ref().take((customers + sixth) / 6).map(|number| visit(number).usual())).await?;
        }
    }
    clock.0.store(2, Ordering::Relaxed);
    visit(numbers.start).unusual().await?;
    Ok(engine.stop().await?)
}

impl Visit<'_> {
    async fn usual(self) -> Result<()> {
        let order = self.number % 40 + 1010;
        let id = json!({ "order_id": format!("A{order}") });
        let parcel = json!({ "parcel_id": format!("P{order}") });
        match self.number % 23 {
            0 | 9 => {
                let words = "我在华南买的东西都有哪些？";
                self.call("orders", words, "shop__list_orders", json!({ "region": "华南" })).await?;
                self.call("orders", words, "shop__list_orders", json!({ "region": "south_china" })).await?;
            }
            4 | 15 => {
                _ = self.call("orders", "Show my latest orders", "shop__list_orders", json!({ "limit": "10" })).await?
            }
            7 => {
                let refund = json!({ "order_id": id["order_id"], "amount": 120, "reason": "late" });
                let words = format!("Order A{order} came a week late. Can I have something back?");
                let held = self.call("refunds", &words, "shop__create_refund", refund).await?;
                let answer = Answer::new(Verdict::Approved, Context::default());
                if held.approval.is_some() {
                    self.engine.decide(self.lead, &held.call_id, answer).await?;
                }
            }
            12 if self.number.is_multiple_of(2) => {
                let wrong = self.call("orders", "Has the courier got it yet?", "shop__get_order", id).await?;
                let feedback = Feedback {
                    reply: Some("Your order is a desk lamp.".to_owned()),
                    verdict: Some(Rating::Bad),
                    expected_tool: Some("shop__track_parcel".to_owned()),
                    ..Feedback::default()
                };
                self.engine.hear_feedback(self.agent, &self.context("orders", "")?, &wrong.call_id, feedback).await?;
            }
            _ => {
                self.call("orders", "Where is my order?", "shop__get_order", id).await?;
                self.call("orders", "Where is my order?", "shop__track_parcel", parcel).await?;
            }
        }
        Ok(())
    }

    /// What is left for a person to look at: two refunds, a write in doubt, a hand-off and a plan.
    async fn unusual(self) -> Result<()> {
        let refund = |order, amount, reason| json!({ "order_id": order, "amount": amount, "reason": reason });
        self.call(
            "refunds",
            "The lamp of order A1002 arrived with a cracked shade.",
            "shop__create_refund",
            refund("A1002", 159, "damaged"),
        )
        .await?;
        self.call(
            "refunds",
            "订单A1001发错货了，我要退款。",
            "shop__create_refund",
            refund("A1001", 129, "wrong_item"),
        )
        .await?;
        let ticket = json!({ "order_id": super::shop::UNLUCKY_ORDER, "subject": "The invoice has the wrong address" });
        self.call("refunds", "Please correct my invoice.", "shop__create_ticket", ticket).await?;

        let mut context = self.context("orders", "Is it on its way?")?;
        let tool = "shop__track_parcel".to_owned();
        context.chain = Some(vec!["front-desk".to_owned(), self.agent.name.clone()]);
        let handed = ActionRequest {
            tool,
            arguments: json!({ "parcel_id": "P1001" }),
            context: Some(context.clone()),
            ..ActionRequest::default()
        };
        self.engine.call(self.agent, handed).await;
        let steps = json!([
            { "id": "order", "tool": "shop__get_order", "arguments": { "order_id": "A1001" } },
            { "id": "parcel", "tool": "shop__track_parcel", "arguments": { "parcel_id": { "$from": "order", "path": "$.parcel_id" } } },
            { "id": "others", "tool": "shop__list_orders", "arguments": { "region": { "$from": "order", "path": "$.region" } } },
            { "id": "ticket", "tool": "shop__create_ticket", "after": ["parcel", "others"], "arguments": { "order_id": "A1001", "subject": "Marked as delivered, but not here" } },
        ]);
        let context = Some(Context { chain: None, scene: None, decision: None, ..context });
        let plan = ActionRequest { arguments: json!({ "steps": steps }), context, ..ActionRequest::default() };
        self.engine.plan(self.agent, plan).await;
        Ok(())
    }

    async fn call(&self, scene: &str, words: &str, tool: &str, arguments: Value) -> Result<ActionResult> {
        let mut context = self.context(scene, words)?;
        let finder = self.engine.finder();
        let ranking = finder.rank(self.agent, &context, words).await?;
        let candidates = ranking.offers(3).into_iter().map(|(_, hit)| json!({ "name": hit.name })).collect();
        context.decision = context.decision.map(|decision| Routing { candidates, ..decision });
        let request =
            ActionRequest { tool: tool.to_owned(), arguments, context: Some(context), ..ActionRequest::default() };
        Ok(self.engine.call(self.agent, request).await)
    }

    fn context(&self, scene: &str, words: &str) -> Result<Context> {
        let user = format!("customer-{}", self.number % 60);
        let session = format!("chat-{}", self.number);
        let decision = json!({ "words": words });
        Ok(serde_json::from_value(json!({ "user": user, "session": session, "scene": scene, "decision": decision }))?)
    }
}
