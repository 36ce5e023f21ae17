# Stands in for Debezium's MySQL connector, with a JSON converter and schemas.enable = false.
input:
  mysql_binlog:
    dsn: ${MYSQL_DSN:cdc:change-me@tcp(127.0.0.1:3306)/}
    tables: ["${MYSQL_TABLES:shop.*}"]

pipeline:
  processors:
    - change_format:
        format: debezium
        debezium:
          name: dbserver1
          decimal_mode: string # as the old connector's decimal.handling.mode

output:
  kafka_producer:
    brokers: ["${KAFKA_BROKERS:127.0.0.1:9092}"]
    topic: dbserver1.${! @database }.${! @table }
    metadata:
      include_prefixes: [__debezium.]
