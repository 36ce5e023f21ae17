# Writes each reading, existing or new, to Kafka in the form that the example handle takes.
input:
  mysql_binlog:
    dsn: ${MYSQL_DSN:cdc:trial@tcp(127.0.0.1:3306)/}
    tables: [plant.readings]
    start_from: snapshot

pipeline:
  processors:
    - change_filter:
        rules:
          - name: readings
            tables: [plant.readings]
            ops: [insert, update]
            processors:
              - mapping: |
                  root.sensor = this.after.sensor
                  root.celsius = this.after.celsius
                  root.time = this.after.taken_at.ts_unix()

output:
  kafka_producer:
    brokers: ["${KAFKA_BROKERS:127.0.0.1:9092}"]
    topic: readings
