# Stands in for a canal server in Kafka mode, with canal.mq.flatMessage = true.
input:
  mysql_binlog:
    dsn: ${MYSQL_DSN:cdc:change-me@tcp(127.0.0.1:3306)/}
    tables: ["${MYSQL_TABLES:shop.*}"]

pipeline:
  processors:
    - change_format:
        format: canal
        canal:
          time_zone: ${CANAL_TIME_ZONE:Asia/Shanghai} # that of the old server's JVM

output:
  kafka_producer:
    brokers: ["${KAFKA_BROKERS:127.0.0.1:9092}"]
    topic: ${KAFKA_TOPIC:example}
    key: "" # canal's records have none
    canal_partitioning:
      partition_hash: '.*\..*:$pk$'
