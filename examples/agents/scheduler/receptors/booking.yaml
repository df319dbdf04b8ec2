id: booking
type: agent
base_url: http://127.0.0.1:7814/v1/handoffs
auth: { type: bearer, token: { env: SCHEDULER_KEY } }
operations:
  - id: suggest
    operation: scheduler__suggest
    level: read
    description: Suggest a time.
