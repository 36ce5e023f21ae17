# Each stream needs a canal destination of its own.
input:
  canal_server:
    addresses: ["${CANAL_STOCK_ADDRESSES:127.0.0.1:11111}"]
    destination: ${CANAL_STOCK_DESTINATION:stock}
    tables: [shop.*]
    time_zone: ${CANAL_TIME_ZONE:Asia/Shanghai}

pipeline:
  processors:
    - change_format:
        format: canal

output:
  file:
    path: ./stock.jsonl
