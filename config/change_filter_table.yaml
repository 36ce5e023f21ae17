# A handler that gets each run of one table: prints the keys to evict from that
# table's cache.
# Run its unit tests with: connect test config/change_filter_table.yaml
input:
  canal_server:
    addresses: ["${CANAL_ADDRESSES:127.0.0.1:11111}"]
    destination: ${CANAL_DESTINATION:example}
    tables: [shop.*]

pipeline:
  processors:
    - change_filter:
        rules:
          - name: evict
            tables: [shop.products, shop.orders]
            ops: [insert, update, delete]
            level: table
            processors:
              - mapping: root = this.key
              - archive: {format: json_array}
              - mapping: |
                  root = {"table": @table, "evict": this}

output:
  stdout: {}

tests:
  - name: another table ends a run, unless no rule takes it
    input_batch:
      - json_content: {op: insert, database: shop, table: products, key: {id: 1}, after: {id: 1}}
      - json_content: {op: insert, database: shop, table: visits, key: {id: 5}, after: {id: 5}}
      - json_content: {op: delete, database: shop, table: products, key: {id: 2}, before: {id: 2}}
      - json_content: {op: insert, database: shop, table: orders, key: {id: 9}, after: {id: 9}}
      - json_content: {op: insert, database: shop, table: products, key: {id: 3}, after: {id: 3}}
    output_batches:
      - - json_equals: {table: products, evict: [{id: 1}, {id: 2}]}
        - json_equals: {table: orders, evict: [{id: 9}]}
        - json_equals: {table: products, evict: [{id: 3}]}
