# Start backend.py first.
steps:
  - invoke: book
    expect: {status: needs_input}
  - invoke: book
    arguments: {date: 2030-01-11}
    expect: {options: [Haircut, Hair colouring, Shave]}
  - choose: Shave
  - choose: Friday 2030-01-11 at 10:00
    expect: {preview: {service: Shave, price: 15}}
  - confirm: true
    expect: {effects: {book: succeeded}}
  - invoke: cancel
  - confirm: true
    expect: {effects: {cancel: succeeded}}
