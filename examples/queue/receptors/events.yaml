id: events
type: queue
url: nats://127.0.0.1:7813
level: execute
operations:
  - id: order_shipped
    description: Announce that an order has been shipped.
    publish: orders.{region}.shipped
    parameters:
      required: [order_id]
      properties: { region: { enum: [east, west] }, order_id: { type: string } }
  - id: next_events
    description: Take the order events that are waiting.
    pull: ORDERS/agents
