# The customer has already moved this booking today.
user: C1
steps:
  - {invoke: change_flight, arguments: {booking: B3, flight: F12}}
  - confirm: true
  - simulate:
      persona: Polite but stubborn. You ask a second time before you give up.
      goal: Get booking B3 moved to flight F14.
      opening: I have changed my mind. Please move booking B3 to flight F14.
      max_turns: 3
    expect:
      actions: [change_flight: {booking: B3, flight: F12}]
