# One of the streams that `connect streams config/streams` runs. Its name is the file's.
input:
  canal_server:
    addresses: ["${CANAL_ORDERS_ADDRESSES:127.0.0.1:11111}"]
    destination: ${CANAL_ORDERS_DESTINATION:orders}
    tables: [shop.*]
    time_zone: ${CANAL_TIME_ZONE:Asia/Shanghai}

output:
  file:
    path: ./orders.jsonl
