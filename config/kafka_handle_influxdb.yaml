# Sends a Kafka topic to a handle, and stores the points that it returns.
# Start a handle first: python3 examples/handle-python/handle.py
# For VictoriaMetrics, set STORE_TARGET=victoriametrics and STORE_URL.
input:
  kafka_consumer:
    brokers: ["${KAFKA_BROKERS:127.0.0.1:9092}"]
    topics: ["${KAFKA_TOPIC:readings}"]
    group: ${KAFKA_GROUP:readings-to-influxdb}
    dead_letter:
      file:
        path: ${DEAD_LETTERS:./rejected.jsonl}

pipeline:
  processors:
    - http_handle:
        url: ${HANDLE_URL:http://127.0.0.1:8080/}
        message_points: 100
        threads: 4

output:
  line_protocol:
    target: ${STORE_TARGET:influxdb_v1}
    url: ${STORE_URL:http://127.0.0.1:8086}
    database: ${STORE_DATABASE:metrics}
