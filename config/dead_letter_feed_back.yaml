# Feeds a file of dead letters back in, with their original bytes and metadata,
# and exits. Everything after the first mapping is kafka_handle_influxdb.yaml's;
# put your own processors and output there.
input:
  file:
    paths: ["${DEAD_LETTERS:./rejected.jsonl}"]
    scanner:
      lines:
        omit_empty: true
        max_buffer_size: 268435456 # the longest letter

pipeline:
  threads: 1 # keeps the letters in order, as does max_in_flight below
  processors:
    - mapping: |
        # Exact integers, such as kafka_offset, and text that is not UTF-8.
        meta = this.metadata.
          map_each(m -> if m.value.type() == "number" { m.value.int64().catch(m.value) } else { m.value }).
          assign(this.metadata_base64.or({}).map_each(m -> m.value.decode("base64").string()))
        # A tombstone has no content, and its metadata says what it is.
        root = if this.content_base64 != null { this.content_base64.decode("base64") } else { this.content.or("") }
    - http_handle:
        url: ${HANDLE_URL:http://127.0.0.1:8080/}

output:
  line_protocol:
    target: ${STORE_TARGET:influxdb_v1}
    url: ${STORE_URL:http://127.0.0.1:8086}
    database: ${STORE_DATABASE:metrics}
    max_in_flight: 1
