//! A support desk with tools to choose among, and a model that says what a test tells it to.

use std::collections::VecDeque;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::{Answer, Project, Upstream};

pub(crate) const DESK: &str = "
x-order: &order { required: [order_id], properties: { order_id: { type: string, pattern: '^A[0-9]+$' } } }
operations:
  - id: track_parcel
    method: GET
    path: /parcels/{parcel_id}
    description: Say where a parcel is.
    use_when: The customer waits for a delivery.
    not_for: Refunds, invoices or warranty claims.
    examples: [我的快递到哪了]
    parameters: { required: [parcel_id], properties: { parcel_id: { type: string } } }
  - { id: get_order, method: GET, path: '/orders/{order_id}', description: Fetch one order by its number., parameters: *order }
  - id: list_orders
    method: GET
    path: /orders
    description: List the orders of a customer, newest first.
    parameters: { properties: { customer: { type: string }, since: { type: string, format: date } } }
  - { id: cancel_order, method: POST, path: /cancellations, level: execute, description: Cancel an order before it ships., parameters: *order }
  - id: archive_orders
    method: POST
    path: /archive
    level: execute
    description: Archive the old orders of a customer.
    parameters: { properties: { client: { type: string } } }
  - id: create_refund
    method: POST
    path: /refunds
    description: Pay money back. 为订单退款。
    sensitive: [card]
    parameters: { required: [order_id, amount], properties: { order_id: { type: string }, amount: { type: integer }, card: { type: string } } }
  - { id: openGitHubIssue, method: POST, path: /issues, level: execute, description: Report a bug to the developers. }
";

/// The names of the tools in a list or a search's answer.
pub(crate) fn names(answer: &Value) -> Vec<&str> {
    answer["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

/// An OpenAI-style answer that calls `tool` with this text for arguments.
pub(crate) fn calling(tool: &str, arguments: impl ToString) -> Answer {
    let call =
        json!({ "id": "1", "type": "function", "function": { "name": tool, "arguments": arguments.to_string() } });
    Answer::json(
        200,
        json!({ "choices": [{ "message": { "content": null, "tool_calls": [call] }, "finish_reason": "tool_calls" }] }),
    )
}

pub(crate) fn saying(text: &str) -> Answer {
    Answer::json(200, json!({ "choices": [{ "message": { "content": text }, "finish_reason": "stop" }] }))
}

pub(crate) struct Model(pub(crate) Upstream);

impl Model {
    /// The desk, routed by a new model with these further keys.
    pub(crate) fn at_desk(keys: &str) -> (Project, Self) {
        let model = Upstream::start();
        let settings =
            format!("routing: {{ url: '{}/v1', model: small, key: {{ env: MODEL_KEY }}, {keys} }}\n", model.url);
        (Project::with_receptor(DESK).with_settings(&settings).with_env("MODEL_KEY", "model-secret-1"), Self(model))
    }

    /// Forgets what it has been asked, and gives these answers in turn.
    pub(crate) fn will(&self, answers: impl IntoIterator<Item = Answer>) {
        let answers = Mutex::new(VecDeque::from_iter(answers));
        self.0.take();
        self.0.script(move |_| answers.lock().unwrap().pop_front().unwrap_or(Answer::Raw("")));
    }

    /// The last message of each request since then.
    pub(crate) fn heard(&self) -> Vec<String> {
        let last =
            |body: Value| body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap().to_owned();
        self.0.take().iter().map(|seen| last(seen.json())).collect()
    }
}
