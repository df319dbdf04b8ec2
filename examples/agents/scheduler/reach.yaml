version: 1
name: scheduler
listen: 127.0.0.1:7815
agents:
  booking: { key: { env: BOOKING_KEY }, roles: [worker] }
roles:
  worker: { allow: ["calendar__*", "booking__*"] }
callbacks:
  - { url: "http://127.0.0.1:7814/v1/replies", secret: { env: CALLBACK_SECRET } }
