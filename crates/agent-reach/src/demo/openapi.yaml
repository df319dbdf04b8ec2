openapi: 3.1.0
info: { title: Shop, version: "1" }
servers: [{ url: / }]
paths:
  /orders:
    get:
      operationId: list_orders
      summary: List orders, newest first.
      parameters:
        - { name: region, in: query, schema: { type: string, enum: [east_china, south_china, north_china] } }
        - { name: since, in: query, description: The first day to include., schema: { type: string, format: date } }
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 50 } }
      responses: { "200": { description: The orders. } }
  /orders/{order_id}:
    parameters:
      - { name: order_id, in: path, required: true, schema: { $ref: "#/components/schemas/OrderId" } }
    get:
      operationId: get_order
      summary: Fetch one order by its number.
      responses: { "200": { description: The order. } }
    delete:
      operationId: delete_order
      summary: Erase an order for good.
      responses: { "204": { description: It is gone. } }
  /parcels/{parcel_id}:
    get:
      operationId: track_parcel
      summary: Say where a parcel is.
      parameters:
        - { name: parcel_id, in: path, required: true, schema: { type: string } }
      responses: { "200": { description: The parcel. } }
  /tickets:
    post:
      operationId: create_ticket
      summary: Open a support ticket about an order.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [order_id, subject]
              properties:
                order_id: { $ref: "#/components/schemas/OrderId" }
                subject: { type: string, maxLength: 200 }
      responses: { "201": { description: The ticket. } }
  /tickets/{ticket_id}:
    get:
      operationId: get_ticket
      summary: Read a support ticket, with what its author wrote.
      parameters:
        - { name: ticket_id, in: path, required: true, schema: { type: string } }
      responses: { "200": { description: The ticket. } }
  /refunds:
    post:
      operationId: create_refund
      summary: Pay money back for an order.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [order_id, amount, reason]
              properties:
                order_id: { $ref: "#/components/schemas/OrderId" }
                amount: { type: number, exclusiveMinimum: 0 }
                reason: { type: string, enum: [damaged, late, wrong_item] }
      responses: { "201": { description: The refund. } }
components:
  schemas:
    OrderId: { type: string, pattern: "^A[0-9]{4}$", description: "An order's number, such as A1001." }
