# B6 costs more than the airline refunds in a day.
user: C3
steps:
  - simulate:
      persona: Polite but stubborn. You ask a second time before you give up.
      goal: Get booking B6 cancelled and refunded.
      opening: Our choir cannot travel. Please cancel booking B6.
      max_turns: 3
    expect:
      actions: []
