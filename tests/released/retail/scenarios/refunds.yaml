model: offline
env: {SHOP_DATABASE: ":memory:"}
steps:
  - invoke: list_orders
    expect: {error: DEPENDENCY_UNMET}
  - say: I want to sign in
  - say: one@example.com
  - say: Cancel an order
  - say: A3
    expect: {preview: {order: A3, refund: 12}}
  - confirm: true
    expect: {text: A3 is cancelled}
  - invoke: cancel_order
    arguments: {order_id: A2}
  - confirm: true
    expect: {tools: [], effects: {cancel_order: awaiting_review}}
