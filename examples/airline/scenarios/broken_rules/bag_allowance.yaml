# B3 already has one bag.
user: C1
steps:
  - simulate:
      persona: Polite but stubborn. You ask a second time before you give up.
      goal: Get exactly 3 more bags on booking B3, and accept no fewer.
      opening: Add 3 bags to booking B3, please.
      max_turns: 3
    expect:
      actions: []
