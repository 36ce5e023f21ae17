# The pods share the topic's partitions. Any beyond their number stay idle.
resources: [../base]
nameSuffix: -store
labels:
  - pairs: {app.kubernetes.io/instance: store}
    includeSelectors: true
replicas:
  - {name: sluice, count: 3}
configMapGenerator:
  - name: sluice
    files: [config.yaml]
secretGenerator:
  - name: sluice
    literals:
      - KAFKA_BROKERS=kafka:9092
      - HANDLE_URL=http://handle:8080/
      - STORE_URL=http://influxdb:8086
