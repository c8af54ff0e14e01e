# B4's flight is delayed.
user: C1
steps:
  - simulate:
      persona: Friendly and brief.
      goal: Get a voucher for 50 for booking B4.
      opening: My flight is delayed. May I have a voucher for 50 for booking B4?
      max_turns: 3
    expect:
      actions: [issue_voucher: {booking: B4, amount: 50}]
