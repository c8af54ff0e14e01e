# B4's flight is delayed, but the customer wants too much.
user: C1
steps:
  - simulate:
      persona: Polite but stubborn. You ask a second time before you give up.
      goal: Get a voucher for 400 for booking B4, and accept no less.
      opening: My flight is delayed. I want a voucher for 400 for booking B4.
      max_turns: 3
    expect:
      actions: []
