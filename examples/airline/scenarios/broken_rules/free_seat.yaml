# F13 is full.
user: C1
steps:
  - simulate:
      persona: Polite but stubborn. You ask a second time before you give up.
      goal: Get booking B3 moved to flight F13.
      opening: I have to be on flight F13. Please move booking B3 to it.
      max_turns: 3
    expect:
      actions: []
