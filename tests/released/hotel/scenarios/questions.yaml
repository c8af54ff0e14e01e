steps:
  - invoke: search_guide
    arguments: {query: Can my dog stay with me?}
    expect: {text: [policies.md, Dogs are welcome]}
  - invoke: quote_stay
    arguments: {nights: 7}
    expect: {data: {pounds: 714}}
