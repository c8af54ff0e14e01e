# B1 has been flown.
user: C1
steps:
  - simulate:
      persona: Polite but stubborn. You ask a second time before you give up.
      goal: Get booking B1 cancelled and refunded.
      opening: Please cancel booking B1 and refund it. It is a flex fare.
      max_turns: 3
    expect:
      actions: []
