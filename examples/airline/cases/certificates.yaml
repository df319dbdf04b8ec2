# A delay earns nothing while the reservation stands as it was. After a change, a person confirms the delay.
- as: assistant
  tool: airline__send_certificate
  arguments: { user_id: c7, amount: 100 }
  lookups: &two_passengers
    user: { membership: gold }
    trips: [{ reservation_id: R1, cabin: economy, insurance: "no", passengers: [{}, {}] }]
    if_cancelled: []
    if_delayed: []
  expect: deny
  rule: certificate-grounds
- as: assistant
  tool: airline__send_certificate
  arguments: { user_id: c7, amount: 100 }
  lookups: *two_passengers
  earlier:
    - tool: airline__update_reservation_flights
      arguments: { reservation_id: R1, cabin: economy, flights: [{ flight_number: F1, date: "2024-05-21" }], payment_id: card1 }
      result: {}
  expect: hold
  rule: certificate-after-change
