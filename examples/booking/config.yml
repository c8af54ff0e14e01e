version: "2"

assistant:
  name: Salon
  system_prompt: You book appointments at a hair salon. Keep your answers short.
  presentation: both

http:
  base_url: http://127.0.0.1:8001

tools:
  - id: list_services
    tool:
      description: List the services and their prices.
    request: {method: GET, url: /services}

  - id: free_slots
    tool:
      description: The free times of one day.
      internal: true
      input_schema:
        properties: {date: {type: string}}
        required: [date]
    request:
      method: GET
      url: /slots
      map:
        query: {date: $.date}

  - id: book
    tool:
      title: this booking
      description: Book an appointment.
      input_schema:
        properties:
          date: {type: string, format: date, description: as YYYY-MM-DD}
          service: {type: string, description: "the service, if the user has named one"}
          service_id: {type: string} # filled by a dependency, so the model never sees it
          slot_id: {type: string}
        required: [date, service_id, slot_id]
    trigger_hints: [I need a haircut, reserve a time]
    depends_on:
      - tool: list_services
        select:
          items_path: $.services
          id_path: $.id
          label_path: $.name
          facts: {price: $.price}
          match: {input_path: $.service, item_path: $.name}
        map: {service_id: $.id}
      - tool: free_slots
        arguments: {date: $.date}
        select: {items_path: $.slots, id_path: $.id, label_path: $.label}
        map: {slot_id: $.id}
    request:
      method: POST
      url: /bookings
      idempotency: {}
      map:
        body:
          service_id: $.service_id
          slot_id: $.slot_id
          customer: &customer {source: session, path: $.userId}
    behavior:
      effect: side-effect
      confirmation:
        preview:
          service: {source: dependency, tool: list_services, path: $.name}
          price: {source: dependency, tool: list_services, path: $.price}
          time: {source: dependency, tool: free_slots, path: $.label}
      recovery: {refresh_dependency: free_slots}
    response:
      model_view: {include: [summary]}

  - id: my_appointments
    tool:
      description: Show the user's upcoming appointments.
    request:
      method: GET
      url: /bookings
      map:
        query: {customer: *customer}
    response:
      model_view: {path: $.bookings, include: [summary]}

  - id: cancel
    tool:
      title: this cancellation
      description: Cancel an appointment.
      input_schema:
        properties: {appointment_id: {type: string}}
        required: [appointment_id]
    depends_on:
      - tool: my_appointments
        select: {items_path: $.bookings, id_path: $.id, label_path: $.summary}
        map: {appointment_id: $.id}
    request:
      method: DELETE
      url: /bookings/{appointment_id}
      map:
        query: {customer: *customer}
    behavior:
      effect: destructive
