input:
  kafka_consumer:
    brokers: ["${KAFKA_BROKERS}"]
    topics: [readings]
    group: readings-to-influxdb
    # A topic, since a file would go with its pod.
    dead_letter:
      kafka_producer:
        brokers: ["${KAFKA_BROKERS}"]
        topic: readings.rejected

pipeline:
  processors:
    - http_handle:
        url: "${HANDLE_URL}"

output:
  line_protocol:
    target: influxdb_v1
    url: "${STORE_URL}"
    database: metrics
