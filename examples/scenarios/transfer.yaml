app: at_most_once.py
steps:
  - invoke: transfer
    arguments: {to: Landlord, amount: 900}
    expect: {tools: []}
  - confirm: true
    expect: {data: sent}
