//! Asks for a refund as an agent, and approves it as a person, in the project of the current folder.

use agent_reach::{ActionRequest, Gateway, Status};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), agent_reach::Error> {
    let gateway = Gateway::start("reach.yaml").await?;
    let refund = ActionRequest::new("shop__create_refund", json!({ "order_id": "A1001", "amount": 20 }));
    let mut result = gateway.caller("assistant")?.call(refund.idempotency_key("ticket-7")).await?;
    if result.status == Status::Pending {
        result = gateway.caller("operator")?.approve(&result.call_id).await?;
    }
    eprintln!("{:?}: {}", result.status, result.data);
    gateway.stop().await
}
