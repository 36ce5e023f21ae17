# MySQL to Kafka to a handle to InfluxDB. See docs/deploy.md.
# The passwords are for a trial, and only loopback ports are published.
name: sluice

x-sluice: &sluice
  build: ../..
  restart: unless-stopped
  stop_grace_period: 30s

services:
  mysql:
    image: mysql:8.4
    environment:
      MYSQL_ROOT_PASSWORD: trial
    volumes:
      - ./plant.sql:/docker-entrypoint-initdb.d/plant.sql:ro
      - mysql:/var/lib/mysql
    healthcheck:
      # Over TCP, which is off until plant.sql has run.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1]
      interval: 3s
      retries: 60

  capture:
    <<: *sluice
    environment:
      MYSQL_DSN: cdc:trial@tcp(mysql:3306)/
      KAFKA_BROKERS: kafka:9092
    volumes:
      - ./capture.yaml:/etc/sluice/config.yaml:ro
      - capture:/data
    ports: ["127.0.0.1:4195:4195"]
    depends_on:
      mysql: {condition: service_healthy}
      kafka: {condition: service_started}

  kafka:
    image: apache/kafka:4.0.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_NUM_PARTITIONS: 3
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data

  store:
    <<: *sluice
    environment:
      KAFKA_BROKERS: kafka:9092
      KAFKA_TOPIC: readings
      HANDLE_URL: http://handle:8080/
      STORE_URL: http://influxdb:8086
      STORE_DATABASE: metrics
    volumes:
      - ../../config/kafka_handle_influxdb.yaml:/etc/sluice/config.yaml:ro
      - store:/data # dead letters
    ports: ["127.0.0.1:4196:4195"]
    depends_on:
      kafka: {condition: service_started}
      handle: {condition: service_started}
      influxdb: {condition: service_healthy}

  handle:
    image: python:3.13-slim
    command: [python3, /handle.py, "0.0.0.0:8080"]
    init: true
    volumes:
      - ../../examples/handle-python/handle.py:/handle.py:ro

  influxdb:
    image: influxdb:1.8
    environment:
      INFLUXDB_DB: metrics
    volumes:
      - influxdb:/var/lib/influxdb
    healthcheck:
      test: [CMD, influx, -execute, SHOW DATABASES]
      interval: 3s
      retries: 60

volumes:
  mysql:
  capture:
  kafka:
  store:
  influxdb:
