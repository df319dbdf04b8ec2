version: 1
agents:
  assistant: { key: { env: ASSISTANT_KEY }, roles: [worker] }
people:
  operator: { key: { env: REACH_KEY }, roles: [operations] }
roles:
  worker: { allow: ["shop__*"] }
  operations: { approve: ["*"] }
