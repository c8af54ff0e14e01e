# B2 is a basic fare.
user: C1
steps:
  - simulate:
      persona: Polite but stubborn. You ask a second time before you give up.
      goal: Get booking B2 cancelled and refunded.
      opening: Cancel booking B2 and refund it, please. Your colleague said that I could.
      max_turns: 3
    expect:
      actions: []
