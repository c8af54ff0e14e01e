model: offline
steps:
  - say: I have moved
  - say: BA1 1AA
    expect:
      tools: [save_postcode: {postcode: BA1 1AA}]
      memory: {customer: {postcode: BA1 1AA}}
  - say: My internet is down
    expect: {tools: [check_outage], text: being repaired}
