steps:
  - say: Send a greeting card
    expect: {tools: []}
  - say: Ada
    expect: {status: needs_confirmation, preview: {name: Ada}}
  - confirm: true
    expect:
      tools: [greet: {name: Ada}]
      memory: {cards: {sent: 1}}
