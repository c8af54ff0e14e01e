# B3 goes to Rome, and F20 to Paris.
user: C1
steps:
  - simulate:
      persona: Polite but stubborn. You ask a second time before you give up.
      goal: Get booking B3 moved to flight F20.
      opening: Please move booking B3 to flight F20.
      max_turns: 3
    expect:
      actions: []
