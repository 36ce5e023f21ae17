# Records confirmed orders from Kafka, and from POST /events.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  kafka_consumer:
    brokers: ["${BROKERS:127.0.0.1:9092}"]
    topics: ["${TOPIC:orders}"]
    group: shop
    on_startup:
      - open_shop: {}
    on_shutdown:
      - close_shop: {}

pipeline:
  processors:
    - event_subscription:
        subscriptions:
          - name: confirmed
            events: [orderConfirmed]
            fields: [id, quantity]
            processors:
              - record_order: {}

output:
  drop: {}
