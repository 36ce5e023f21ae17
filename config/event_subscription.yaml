# Prints the events that two subscriptions ask for.
# Run its unit tests with: connect test config/event_subscription.yaml
input:
  kafka_consumer:
    brokers: ["${BROKERS:127.0.0.1:9092}"]
    topics: ["${TOPIC:orders}"]
    group: ${GROUP:billing}

pipeline:
  processors:
    - event_subscription:
        subscriptions:
          - name: invoice
            events: [orderConfirmed]
            fields: [id, amount]
            optional_fields: [note]
            values: {channel: [web, app]}
            without_values: {amount: [0]}
            processors:
              - mapping: |
                  root = if this.amount < 0 { throw("skip: refunds are not invoiced") } else { this }
          - name: audit
            fields: [id]
            processors:
              - mapping: |
                  root = {"order": this.id, "event": @event_name}

output:
  stdout: {}

tests:
  - name: each subscription gets its own copy
    input_batch:
      - content: '{"@event_name":"orderConfirmed","id":7,"amount":12.5,"channel":"web","card":"secret"}'
    output_batches:
      - - json_equals: {id: 7, amount: 12.5, channel: web}
          metadata_equals: {subscription: invoice, event_name: orderConfirmed}
        - json_equals: {order: 7, event: orderConfirmed}
          metadata_equals: {subscription: audit}

  - name: a skip leaves the other subscriber its copy
    input_batch:
      - content: not JSON
      - content: '{"@event_name":"orderConfirmed","id":8,"amount":-3,"channel":"app"}'
    output_batches:
      - - json_equals: {order: 8, event: orderConfirmed}
