# Run this on several machines: one reads the task, and another takes over when it dies.
input:
  aliyun_dts:
    broker: ${DTS_BROKER:127.0.0.1:18001}
    topic: ${DTS_TOPIC:cn_hangzhou_rm_example}
    sid: ${DTS_SID:dtsexample}
    user: ${DTS_USER:reader}
    password: "${DTS_PASSWORD:change-me}"
    mode: subscribe
    checkpoint: {cache: positions}

output:
  stdout: {}

cache_resources:
  - label: positions
    redis_checkpoint:
      url: ${REDIS_URL:redis://127.0.0.1:6379}
