# A handler that gets each run of one table and operation: prints one bulk request
# for each run, and skips the rows whose settings are not JSON.
# Run its unit tests with: connect test config/change_filter_operation.yaml
input:
  canal_server:
    addresses: ["${CANAL_ADDRESSES:127.0.0.1:11111}"]
    destination: ${CANAL_DESTINATION:example}
    tables: [shop.*]

pipeline:
  processors:
    - change_filter:
        rules:
          - name: bulk
            tables: [shop.customers]
            ops: [insert, update, delete]
            exclude_columns: [password]
            level: operation
            processors:
              - mapping: |
                  root = this.after | this.key
                  root.settings = if this.after.settings != null { this.after.settings.parse_json() }
              # The handler inspects the error. Any other would stop the pipeline.
              - catch:
                  - mapping: |
                      root = throw(if error().contains("parse value as JSON") { "skip: bad settings" } else { error() })
              - archive: {format: json_array}
              - mapping: |
                  root = {"table": @table, "op": @op, "rows": this}

output:
  stdout: {}

tests:
  - name: another operation ends a run
    input_batch:
      - json_content: {op: insert, database: shop, table: customers, key: {id: 1}, after: {id: 1, password: a, settings: '{"dark":true}'}}
      - json_content: {op: insert, database: shop, table: customers, key: {id: 2}, after: {id: 2, password: b, settings: null}}
      - json_content: {op: delete, database: shop, table: customers, key: {id: 1}, before: {id: 1, password: a, settings: null}}
    output_batches:
      - - json_equals: {table: customers, op: insert, rows: [{id: 1, settings: {dark: true}}, {id: 2, settings: null}]}
        - json_equals: {table: customers, op: delete, rows: [{id: 1}]}

  - name: a row with bad settings is skipped
    input_batch:
      - json_content: {op: insert, database: shop, table: customers, key: {id: 3}, after: {id: 3, password: c, settings: dark}}
      - json_content: {op: insert, database: shop, table: customers, key: {id: 4}, after: {id: 4, password: d, settings: "{}"}}
    output_batches:
      - - json_equals: {table: customers, op: insert, rows: [{id: 4, settings: {}}]}
