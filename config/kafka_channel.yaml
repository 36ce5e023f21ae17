# One subscriber gets events from a Kafka topic and from HTTP alike:
#
#   curl http://127.0.0.1:4196/events -d '{"@event_name":"orderConfirmed","item":7}'
#
# The caller gets 200 once the output has the event, and otherwise an error.
input:
  kafka_consumer:
    brokers: ["${KAFKA_BROKERS:127.0.0.1:9092}"]
    topics: ["${KAFKA_TOPIC:orders}"]
    group: ${KAFKA_GROUP:billing}
    channel_inputs:
      - http_server:
          address: ${EVENTS_ADDRESS:127.0.0.1:4196}
          path: /events
    on_startup:
      - log: {message: Billing is starting}
    on_shutdown:
      - log: {message: Billing has made its last commit}

pipeline:
  processors:
    - event_subscription:
        subscriptions:
          - name: confirmed
            events: [orderConfirmed]
            fields: [item]
            processors:
              - mapping: |
                  root.bill = this.item
                  root.via = if @channel == true { "http" } else { "kafka" }

output:
  stdout: {}
