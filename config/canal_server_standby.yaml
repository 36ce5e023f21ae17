# Run this on several machines: one reads the destination, and another takes over when it dies.
input:
  canal_server:
    addresses: ["${CANAL_ADDRESSES:127.0.0.1:11111}"]
    destination: ${CANAL_DESTINATION:example}
    tables: [shop.*]
    time_zone: ${CANAL_TIME_ZONE:Asia/Shanghai}
    checkpoint: {cache: leases, key: canal.example}

output:
  stdout: {}

cache_resources:
  - label: leases
    redis_checkpoint:
      url: ${REDIS_URL:redis://127.0.0.1:6379}
