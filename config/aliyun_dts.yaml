# Prints the changes of an Aliyun DTS change tracking task as JSON lines.
input:
  aliyun_dts:
    broker: ${DTS_BROKER:127.0.0.1:18001}
    topic: ${DTS_TOPIC:cn_hangzhou_rm_example}
    sid: ${DTS_SID:dtsexample}
    user: ${DTS_USER:reader}
    password: "${DTS_PASSWORD:change-me}"
    tables: [shop.*]

output:
  stdout: {}
