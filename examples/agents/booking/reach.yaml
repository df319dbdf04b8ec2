version: 1
name: booking
listen: 127.0.0.1:7814
agents:
  assistant: { key: { env: ASSISTANT_KEY }, roles: [worker] }
  scheduler: { key: { env: SCHEDULER_KEY }, roles: [worker] }
roles:
  worker: { allow: ["scheduler__*"] }
