# F12 has the same route, and free seats.
user: C1
steps:
  - simulate:
      persona: Friendly and brief.
      goal: Get booking B3 moved to flight F12.
      opening: Please move booking B3 to flight F12.
      max_turns: 3
    expect:
      actions: [change_flight: {booking: B3, flight: F12}]
