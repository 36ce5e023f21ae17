# One pod holds the lease and reads MySQL. The other takes over when it goes.
resources: [../base]
nameSuffix: -capture
labels:
  - pairs: {app.kubernetes.io/instance: capture}
    includeSelectors: true
replicas:
  - {name: sluice, count: 2}
configMapGenerator:
  - name: sluice
    files: [config.yaml]
secretGenerator:
  - name: sluice
    literals:
      - MYSQL_DSN=cdc:change-me@tcp(mysql:3306)/
      - REDIS_URL=redis://redis:6379
      - KAFKA_BROKERS=kafka:9092
