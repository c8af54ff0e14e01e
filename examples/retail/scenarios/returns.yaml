# Start payments.py first. The `complete` steps stand in for its webhook.
model: offline
env: {SHOP_DATABASE: ":memory:"}
steps:
  - invoke: identify
    arguments: {email: one@example.com}
  - invoke: return_order
    arguments: {order_id: A1}
    expect: {preview: {refund: 52}}
  - confirm: true
    expect:
      effects: {return_order: pending, open_return: succeeded, send_refund: pending}
      text: is under way
  - complete: {tool: send_refund, outcome: failed, reason: The card has expired.}
    expect: {effects: {return_order: failed, drop_return: succeeded}}
  - invoke: return_order
    arguments: {order_id: A1}
    expect: {text: The card has expired}
  - confirm: true
  - complete: {tool: send_refund, outcome: succeeded}
    expect: {effects: {return_order: succeeded}}
  - invoke: list_orders
    expect: {data: {A1: {status: returned}}, text: has succeeded}
