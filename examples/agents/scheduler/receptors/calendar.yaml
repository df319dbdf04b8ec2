id: calendar
type: sql
url: sqlite:calendar.db
operations:
  - id: free_slots
    description: List the times that are still free.
    statement: SELECT time FROM slots WHERE customer IS NULL
  - id: reserve
    level: execute
    background: true
    description: Reserve a time for a customer.
    statement: UPDATE slots SET customer = :customer WHERE time = :time AND customer IS NULL RETURNING time, customer
    parameters:
      required: [time, customer]
      properties: { time: { type: string }, customer: { type: string } }
