id: scheduler
type: agent
base_url: http://127.0.0.1:7815/v1/handoffs
auth: { type: bearer, token: { env: BOOKING_KEY } }
operations:
  - id: free_slots
    operation: calendar__free_slots
    level: read
    description: List the times that are still free.
  - id: reserve
    operation: calendar__reserve
    level: execute
    callback: true
    description: Reserve a time for a customer.
    parameters:
      required: [time, customer]
      properties: { time: { type: string }, customer: { type: string } }
  # A mistake, on purpose: the scheduler hands this straight back.
  - id: suggest
    operation: booking__suggest
    level: read
    description: Suggest a time.
