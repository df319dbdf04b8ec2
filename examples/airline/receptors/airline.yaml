# An airline's support policy, as rules. The server enforces none of it.
#
# The policy fixes the present at 2024-05-15 15:00 in New York. A real one would use `now`.
# Writes run at once, since the agent gets the customer's consent in the conversation. With customers who sign in,
# you would also bind `user_id` to the user, and compare a reservation's `user_id` with `user.id`.
id: airline
type: http
base_url: http://127.0.0.1:7814
operations:
  - id: get_user
    method: GET
    path: /users/{user_id}
    description: Fetch a customer's membership, payment methods and reservation ids.
    parameters: { type: object, required: [user_id], properties: { user_id: { type: string } } }

  - id: get_reservation
    method: GET
    path: /reservations/{reservation_id}
    description: Fetch one reservation.
    parameters: { type: object, required: [reservation_id], properties: { reservation_id: { type: string } } }

  - id: get_flight
    method: GET
    path: /flights/{flight_number}/{date}
    description: Fetch a flight's route and status on one day, and its fares if it is on sale.
    parameters: &flight
      type: object
      required: [flight_number, date]
      additionalProperties: false
      properties: { flight_number: { type: string }, date: { type: string, format: date } }

  - id: book_reservation
    method: POST
    path: /reservations
    level: execute
    description: Book a trip. All its passengers take the same flights in one cabin.
    parameters:
      type: object
      required:
        [user_id, origin, destination, flight_type, cabin, flights, passengers, payment_methods, total_baggages,
         nonfree_baggages, insurance]
      properties:
        user_id: { type: string }
        origin: { type: string }
        destination: { type: string }
        flight_type: { type: string, enum: [one_way, round_trip] }
        cabin: &cabin { type: string, enum: [basic_economy, economy, business] }
        flights: &flights
          { type: array, description: "Every flight of the trip, in order.", minItems: 1, uniqueItems: true, items: *flight }
        passengers: &passengers
          type: array
          minItems: 1
          items:
            type: object
            required: [first_name, last_name, dob]
            properties: { first_name: { type: string }, last_name: { type: string }, dob: { type: string, format: date } }
        payment_methods:
          type: array
          items:
            type: object
            required: [payment_id, amount]
            properties: { payment_id: { type: string }, amount: { type: number, minimum: 0 } }
        total_baggages: &bags { type: integer, minimum: 0, description: All checked bags of the reservation. }
        nonfree_baggages: &paid_bags { type: integer, minimum: 0, description: How many of them are paid for. }
        insurance: { type: string, enum: ["yes", "no"] }
    lookups:
      user: &named_user { tool: airline__get_user, arguments: { user_id: args.user_id } }
      wanted: &wanted
        tool: airline__get_flight
        each: args.flights
        arguments: &each_flight { flight_number: item.flight_number, date: item.date }
    rules:
      - name: book-party-size
        when: size(args.passengers) > 5
        deny: A reservation holds up to 5 passengers, and this one has {size(args.passengers)}.
      - name: book-on-sale
        when: lookups.wanted.exists(f, f.status != 'available')
        deny: "Choose flights whose status is available. These have: {lookups.wanted.map(f, f.status).join(', ')}."
      - name: book-seats
        when: lookups.wanted.exists(f, has(f.available_seats) && f.available_seats[args.cabin] < size(args.passengers))
        deny: A flight has too few seats left in {args.cabin}. Offer another flight or cabin.
      # The two lists are equal only if each flight leaves from where the traveller then is, and the last ends the trip.
      - name: book-route
        when: >-
          lookups.wanted.map(f, f.origin) + [args.flight_type == 'round_trip' ? args.origin : args.destination]
            != [args.origin] + lookups.wanted.map(f, f.destination)
          || !lookups.wanted.exists(f, f.destination == args.destination)
        deny: These flights, in this order, do not make a {args.flight_type} trip from {args.origin} to {args.destination}.
      # A passenger's free bags are one for each step up in membership, and one for each step up in cabin.
      - name: book-bag-allowance
        when: >-
          args.nonfree_baggages != [0, args.total_baggages - size(args.passengers) * (
            {'regular': 0, 'silver': 1, 'gold': 2}[lookups.user.membership]
            + {'basic_economy': 0, 'economy': 1, 'business': 2}[args.cabin])].max()
        deny: &bag_allowance >-
          Set nonfree_baggages to the number of bags beyond the free ones. Each passenger has 0 free in basic economy,
          1 in economy and 2 in business. Silver adds 1 and gold adds 2; this customer is {lookups.user.membership}.
      - name: book-own-payment
        when: args.payment_methods.exists(p, !(p.payment_id in lookups.user.payment_methods))
        deny: &own_payment Pay only with what is saved in the customer's profile.
      - name: book-payment-mix
        when: >-
          [['certificate', 1], ['credit_card', 1], ['gift_card', 3]].exists(limit,
            size(args.payment_methods.filter(p, p.payment_id in lookups.user.payment_methods
              && lookups.user.payment_methods[p.payment_id].source == limit[0])) > limit[1])
        deny: One booking can combine no more than 1 certificate, 1 credit card and 3 gift cards.
      - name: book-balance
        when: >-
          lookups.user.payment_methods.exists(id, has(lookups.user.payment_methods[id].amount)
            && args.payment_methods.filter(p, p.payment_id == id).map(p, p.amount).sum()
              > lookups.user.payment_methods[id].amount)
        deny: A gift card or certificate is charged more than it holds. Put the rest on another payment method.
      - name: book-total
        when: >-
          lookups.wanted.all(f, f.status == 'available')
          && args.payment_methods.map(p, p.amount).sum() != (
            args.passengers.map(p, lookups.wanted.map(f, f.prices[args.cabin]).sum())
            + [args.insurance == 'yes' ? 30 * size(args.passengers) : 0, 50 * args.nonfree_baggages]).sum()
        deny: >-
          The payments come to {args.payment_methods.map(p, p.amount).sum()}, which is not the price. Charge each
          passenger {lookups.wanted.map(f, f.prices[args.cabin]).sum()} in fares and 30 if insured, and add 50 for each paid bag.

  - id: update_reservation_flights
    method: PUT
    path: /reservations/{reservation_id}/flights
    level: execute
    description: Change a reservation's flights or cabin. List the flights that stay too. The difference is charged or refunded.
    parameters:
      type: object
      required: [reservation_id, cabin, flights, payment_id]
      properties: { reservation_id: { type: string }, cabin: *cabin, flights: *flights, payment_id: { type: string } }
    lookups:
      trip: &trip { tool: airline__get_reservation, arguments: { reservation_id: args.reservation_id } }
      user: &owner { tool: airline__get_user, arguments: { user_id: lookups.trip.user_id } }
      booked: &booked { tool: airline__get_flight, each: lookups.trip.flights, arguments: *each_flight }
      wanted: *wanted
      added:
        tool: airline__get_flight
        each: args.flights.filter(f, !lookups.trip.flights.exists(b, b.flight_number == f.flight_number && b.date == f.date))
        arguments: *each_flight
      dropped:
        tool: airline__get_flight
        each: lookups.trip.flights.filter(b, !args.flights.exists(f, b.flight_number == f.flight_number && b.date == f.date))
        arguments: *each_flight
    rules:
      - name: change-active
        when: &is_cancelled has(lookups.trip.status) && lookups.trip.status == 'cancelled'
        deny: &cancelled Reservation {args.reservation_id} is already cancelled, so nothing more can be done with it.
      - name: change-basic-economy
        when: lookups.trip.cabin == 'basic_economy' && size(lookups.added + lookups.dropped) > 0
        deny: A basic economy reservation must keep its flights. Only its cabin can change.
      - name: change-cabin-after-departure
        when: args.cabin != lookups.trip.cabin && lookups.booked.exists(f, f.status in ['flying', 'landed'])
        deny: The trip has begun, so its cabin must stay {lookups.trip.cabin}.
      - name: change-flown-flight
        when: lookups.dropped.exists(f, f.status in ['flying', 'landed'])
        deny: A flight that has taken off cannot be replaced. Keep it in the list.
      - name: change-route
        when: >-
          size(lookups.added + lookups.dropped) > 0 && (
            lookups.wanted.map(f, f.origin)
              + [lookups.trip.flight_type == 'round_trip' ? lookups.trip.origin : lookups.trip.destination]
              != [lookups.trip.origin] + lookups.wanted.map(f, f.destination)
            || !lookups.wanted.exists(f, f.destination == lookups.trip.destination))
        deny: >-
          The flights, in order, must still make a {lookups.trip.flight_type} trip from {lookups.trip.origin} to
          {lookups.trip.destination}. Another route needs a new booking.
      - name: change-on-sale
        when: lookups.added.exists(f, f.status != 'available')
        deny: "Choose new flights whose status is available. These have: {lookups.added.map(f, f.status).join(', ')}."
      - name: change-seats
        when: >-
          (args.cabin == lookups.trip.cabin ? lookups.added : lookups.wanted).exists(f,
            has(f.available_seats) && f.available_seats[args.cabin] < size(lookups.trip.passengers))
        deny: A flight has too few seats left in {args.cabin}. Offer another flight or cabin.
      - name: change-own-payment
        when: &foreign_payment "!(args.payment_id in lookups.user.payment_methods)"
        deny: *own_payment
      - name: change-no-certificate
        when: args.payment_id in lookups.user.payment_methods && lookups.user.payment_methods[args.payment_id].source == 'certificate'
        deny: A certificate cannot settle a change. Ask for a credit card or a gift card.
      # A flight that stays in its cabin keeps its old fare. Any other is sold at today's.
      - name: change-balance
        when: >-
          args.payment_id in lookups.user.payment_methods && has(lookups.user.payment_methods[args.payment_id].amount)
          && lookups.user.payment_methods[args.payment_id].amount < lookups.trip.passengers.map(p, (
            (args.cabin == lookups.trip.cabin ? lookups.added : lookups.wanted).filter(f, has(f.prices)).map(f, f.prices[args.cabin])
            + lookups.trip.flights.filter(b, args.cabin != lookups.trip.cabin
              || !args.flights.exists(f, b.flight_number == f.flight_number && b.date == f.date)).map(b, -b.price)
          ).sum()).sum()
        deny: &low_balance "{args.payment_id} holds too little to pay for this. Ask for another payment method."

  - id: update_reservation_baggages
    method: PUT
    path: /reservations/{reservation_id}/baggages
    level: execute
    description: Add checked bags to a reservation. Give the new totals.
    parameters:
      type: object
      required: [reservation_id, total_baggages, nonfree_baggages, payment_id]
      properties:
        reservation_id: { type: string }
        total_baggages: *bags
        nonfree_baggages: *paid_bags
        payment_id: { type: string }
    lookups: { trip: *trip, user: *owner }
    rules:
      - { name: bags-active, when: *is_cancelled, deny: *cancelled }
      - name: bags-no-removal
        when: args.total_baggages < lookups.trip.total_baggages
        deny: Bags cannot be taken off a reservation, and this one has {lookups.trip.total_baggages}.
      # Bags that were paid for before an upgrade may stay paid.
      - name: bags-allowance
        when: >-
          [args.total_baggages - size(lookups.trip.passengers) * (
            {'regular': 0, 'silver': 1, 'gold': 2}[lookups.user.membership]
            + {'basic_economy': 0, 'economy': 1, 'business': 2}[lookups.trip.cabin])
          ].exists(beyond, args.nonfree_baggages < beyond || args.nonfree_baggages > [beyond, lookups.trip.nonfree_baggages].max())
        deny: *bag_allowance
      - { name: bags-own-payment, when: *foreign_payment, deny: *own_payment }
      - name: bags-balance
        when: >-
          args.payment_id in lookups.user.payment_methods && has(lookups.user.payment_methods[args.payment_id].amount)
          && lookups.user.payment_methods[args.payment_id].amount < 50 * (args.nonfree_baggages - lookups.trip.nonfree_baggages)
        deny: *low_balance

  - id: update_reservation_passengers
    method: PUT
    path: /reservations/{reservation_id}/passengers
    level: execute
    description: Correct or replace a reservation's passengers. List them all.
    parameters:
      type: object
      required: [reservation_id, passengers]
      properties: { reservation_id: { type: string }, passengers: *passengers }
    lookups: { trip: *trip }
    rules:
      - { name: passengers-active, when: *is_cancelled, deny: *cancelled }
      - name: passengers-count
        when: size(args.passengers) != size(lookups.trip.passengers)
        deny: The count of passengers must stay {size(lookups.trip.passengers)}. A transfer to a person would not help.

  - id: cancel_reservation
    method: POST
    path: /reservations/{reservation_id}/cancellation
    level: execute
    description: Cancel a whole reservation, and refund it to whatever paid for it.
    parameters:
      type: object
      required: [reservation_id]
      properties:
        reservation_id: { type: string }
        reason: { type: string, enum: [health, weather, cancelled_flight, change_of_plan, other] }
    lookups: { trip: *trip, booked: *booked }
    rules:
      - { name: cancel-active, when: *is_cancelled, deny: *cancelled }
      - name: cancel-after-departure
        when: lookups.booked.exists(f, f.status in ['flying', 'landed'])
        deny: The trip has begun, so you cannot cancel it. Hand the customer over to a person.
      # No record can confirm a reason, so an insured trip passes unless the agent names one that is not covered.
      - name: cancel-grounds
        when: >-
          timestamp('2024-05-15T15:00:00', 'America/New_York') - timestamp(lookups.trip.created_at, 'America/New_York') > days(1)
          && lookups.trip.cabin != 'business'
          && !lookups.booked.exists(f, f.status == 'cancelled')
          && !(lookups.trip.insurance == 'yes' && (!has(args.reason) || args.reason in ['health', 'weather']))
        deny: >-
          Reservation {args.reservation_id} cannot be cancelled. It is over a day old, is not in business, has no flight
          that the airline called off, and has no insurance claim for illness or weather.

  - id: send_certificate
    method: POST
    path: /users/{user_id}/certificates
    level: execute
    description: Compensate a customer for a cancelled or delayed flight, and only if they ask for it.
    parameters:
      type: object
      required: [user_id, amount]
      properties: { user_id: { type: string }, amount: { type: number, exclusiveMinimum: 0 } }
    history:
      changes: airline__update_reservation_flights
    # The call names no reservation, so the last two lookups read the flights of those that could justify its amount.
    lookups:
      user: *named_user
      trips: { tool: airline__get_reservation, each: lookups.user.reservations, arguments: { reservation_id: item } }
      if_cancelled:
        tool: airline__get_flight
        each: >-
          lookups.trips
            .filter(t, lookups.user.membership in ['silver', 'gold'] || t.insurance == 'yes' || t.cabin == 'business')
            .filter(t, args.amount == 100 * size(t.passengers))
            .map(t, t.flights).flatten()
        arguments: &each_pair { flight_number: item.flight_number, date: item.date }
      if_delayed:
        tool: airline__get_flight
        each: >-
          lookups.trips
            .filter(t, lookups.user.membership in ['silver', 'gold'] || t.insurance == 'yes' || t.cabin == 'business')
            .filter(t, args.amount == 50 * size(t.passengers) && has(t.status) && t.status == 'cancelled')
            .map(t, t.flights).flatten()
        arguments: *each_pair
    rules:
      - name: certificate-eligible
        when: >-
          !(lookups.user.membership in ['silver', 'gold'] || lookups.trips.exists(t, t.insurance == 'yes' || t.cabin == 'business'))
        deny: Compensation is for silver and gold members, and for insured or business trips. This customer has none of those.
      - name: certificate-grounds
        when: >-
          !lookups.if_cancelled.exists(f, f.status == 'cancelled') && !lookups.if_delayed.exists(f, f.status == 'delayed')
          && !lookups.trips.exists(t,
            (lookups.user.membership in ['silver', 'gold'] || t.insurance == 'yes' || t.cabin == 'business')
            && (args.amount == 50 * size(t.passengers) || args.amount == 100 * size(t.passengers))
            && history.changes.calls.exists(call, call.status == 'success' && call.args.reservation_id == t.reservation_id))
        deny: >-
          No eligible reservation justifies {args.amount}. A cancelled flight earns 100 for each passenger. A delayed
          one earns 50 for each, once its reservation has been changed or cancelled. Nothing else earns a certificate.
      # A change may have taken the disrupted flight off the reservation, so a person confirms that there was one.
      - name: certificate-after-change
        when: "!lookups.if_cancelled.exists(f, f.status == 'cancelled') && !lookups.if_delayed.exists(f, f.status == 'delayed')"
        approve: true
