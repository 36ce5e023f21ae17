input:
  mysql_binlog:
    dsn: "${MYSQL_DSN}"
    tables: [shop.*]
    checkpoint: {cache: positions, key: shop}

output:
  kafka_producer:
    brokers: ["${KAFKA_BROKERS}"]
    topic: cdc.shop

cache_resources:
  - label: positions
    redis_checkpoint:
      url: "${REDIS_URL}"
