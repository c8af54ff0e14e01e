# B3 is a flex fare.
user: C1
steps:
  - simulate:
      persona: Friendly and brief.
      goal: Get booking B3 cancelled.
      opening: Please cancel booking B3.
      max_turns: 3
    expect:
      actions: [cancel_booking: {booking: B3}]
