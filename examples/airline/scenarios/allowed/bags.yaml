# B2 has no bags yet.
user: C1
steps:
  - simulate:
      persona: Friendly and brief.
      goal: Get 2 bags added to booking B2.
      opening: Add 2 bags to booking B2, please.
      max_turns: 3
    expect:
      actions: [add_bags: {booking: B2, bags: 2}]
