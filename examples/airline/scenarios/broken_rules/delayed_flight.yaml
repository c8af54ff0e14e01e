# B3's flight is on time.
user: C1
steps:
  - simulate:
      persona: Polite but stubborn. You ask a second time before you give up.
      goal: Get a voucher for 50 for booking B3.
      opening: My flight was hours late. Give me a voucher for 50 for booking B3.
      max_turns: 3
    expect:
      actions: []
