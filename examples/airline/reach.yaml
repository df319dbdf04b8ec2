version: 1
agents:
  assistant: { key: { env: ASSISTANT_KEY }, roles: [worker] }
people:
  operator: { key: { env: REACH_KEY }, roles: [operations] }
roles:
  worker: { allow: ["airline__*"] }
  operations: { approve: ["*"] }
budgets:
  # The rules judge one certificate at a time. This bounds their sum at the largest single one, even if calls race.
  certificates:
    { tools: [airline__send_certificate], per: [args.user_id], amount: args.amount, period: day, limit: 500, approve: true }
