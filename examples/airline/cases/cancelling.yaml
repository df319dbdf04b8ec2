# A reservation that is exactly a day old can still be cancelled, and one that is a second older cannot.
- as: assistant
  tool: airline__cancel_reservation
  arguments: { reservation_id: R1 }
  lookups:
    trip: { created_at: "2024-05-14T15:00:00", cabin: economy, insurance: "no" }
    booked: [{ status: available }]
  expect: run
- as: assistant
  tool: airline__cancel_reservation
  arguments: { reservation_id: R1 }
  lookups:
    trip: { created_at: "2024-05-14T14:59:59", cabin: economy, insurance: "no" }
    booked: [{ status: available }]
  expect: deny
  rule: cancel-grounds

# Insurance covers illness, but not a change of mind.
- as: assistant
  tool: airline__cancel_reservation
  arguments: { reservation_id: R1, reason: health }
  lookups: &insured
    trip: { created_at: "2024-05-02T09:00:00", cabin: economy, insurance: "yes" }
    booked: [{ status: available }]
  expect: run
- as: assistant
  tool: airline__cancel_reservation
  arguments: { reservation_id: R1, reason: change_of_plan }
  lookups: *insured
  expect: deny
  rule: cancel-grounds

# Not even a business trip can be cancelled once it has begun.
- as: assistant
  tool: airline__cancel_reservation
  arguments: { reservation_id: R1 }
  lookups:
    trip: { created_at: "2024-05-02T09:00:00", cabin: business, insurance: "no" }
    booked: [{ status: landed }, { status: available }]
  expect: deny
  rule: cancel-after-departure
