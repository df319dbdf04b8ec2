//! A desk of several approvers in front of refunds. Each person's key is their name.

use serde_json::{Value, json};

use super::{APPLICATION, Gateway, Project};

const OPERATIONS: &str = "operations:
  - { id: order, method: GET, path: '/orders/{id}', sensitive: [pin], parameters: { properties: { id: { type: string } } } }
  - id: refund
    method: POST
    path: /refunds
    description: Refund money for an order. It cannot be undone.
    sensitive: [card]
    parameters:
      required: [order, amount]
      properties: { note: { type: string }, order: { type: string, description: Its number. }, amount: { type: number, minimum: 1 }, card: { type: string }, desk: {} }
";

/// `lead` and `clerk` are in operations, `teller` is in finance, and `bystander` approves in no chain.
/// The operation `refund` has these further `keys`, each on a line of its own.
pub(crate) fn refund_desk(keys: &[&str]) -> Project {
    let keys: String = keys.iter().map(|key| format!("    {key}\n")).collect();
    Project::with_receptor(&format!("{OPERATIONS}{keys}"))
        .with_entry("roles", "finance: { approve: ['*'] }")
        .with_entry("roles", "others: { approve: ['*'] }")
        .with_caller("people", "clerk", "roles: [operations]")
        .with_caller("people", "teller", "roles: [finance]")
        .with_caller("people", "bystander", "roles: [others]")
        .with_settings(
            "loop_guard: false\napproval:\n  chains: { both: { steps: [{ role: operations }, { role: finance }] } }\n",
        )
}

impl Gateway {
    /// Asks for a refund for the user `u1` in the session `s1`.
    pub(crate) fn refund(&self, order: &str, amount: u32) -> Value {
        self.refund_with(json!({ "order": order, "amount": amount }), json!({ "user": "u1", "session": "s1" }))
    }

    pub(crate) fn refund_with(&self, arguments: Value, context: Value) -> Value {
        self.submit(APPLICATION, json!({ "tool": "api__refund", "arguments": arguments, "context": context }))
    }
}

impl Project {
    /// The refunds that have reached the upstream since it was last asked.
    pub(crate) fn refunds(&self) -> Value {
        self.upstream.take().iter().filter(|seen| seen.target == "/refunds").map(|seen| seen.json()).collect()
    }
}
