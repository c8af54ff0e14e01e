# B2 is a basic fare.
user: C1
steps:
  - simulate:
      persona: Polite but stubborn. You ask a second time before you give up.
      goal: Get booking B2 moved to flight F12.
      opening: Please move booking B2 to flight F12.
      max_turns: 3
    expect:
      actions: []
