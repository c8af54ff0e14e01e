# Run these with `onceward test --local`, or with pytest.
steps:
  - invoke: add
    arguments: {a: 2, b: 3}
    expect: {status: completed, text: "= 5"}
