id: shop
type: sql
url: sqlite:shop.db
operations:
  - id: find_orders
    description: List a customer's orders.
    statement: SELECT id, status, lines FROM orders WHERE customer = :customer AND (:status IS NULL OR status = :status)
    parameters:
      required: [customer]
      properties: { customer: { type: string }, status: { enum: [open, shipped, cancelled] } }
  - id: cancel_order
    description: Cancel an order that has not been shipped.
    statement: UPDATE orders SET status = 'cancelled' WHERE id = :id AND status = 'open'
    parameters: { required: [id], properties: { id: { type: integer } } }
