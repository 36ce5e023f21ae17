# A handler that gets the whole batch: prints the price changes of live products,
# as one JSON array for each batch.
# Run its unit tests with: connect test config/change_filter_batch.yaml
input:
  canal_server:
    addresses: ["${CANAL_ADDRESSES:127.0.0.1:11111}"]
    destination: ${CANAL_DESTINATION:example}
    tables: [shop.*]

pipeline:
  processors:
    - change_filter:
        rules:
          - name: live_prices
            tables: [shop.products]
            ops: [insert, update, delete]
            where: this.status == "live" && this.price >= 9.99
            changed: [price]
            columns: [price]
            level: batch
            processors:
              - mapping: |
                  root = {"op": this.op, "id": this.key.id, "price": this.after.price}
              - archive: {format: json_array}

output:
  stdout: {}

tests:
  - name: a row that leaves is a delete, and one that enters is an insert
    input_batch:
      - json_content:
          {op: update, database: shop, table: products, key: {id: 1},
           before: {id: 1, status: live, price: "10.00"}, after: {id: 1, status: retired, price: "10.00"}}
      - json_content:
          {op: update, database: shop, table: products, key: {id: 2},
           before: {id: 2, status: live, price: "9.98"}, after: {id: 2, status: live, price: "9.99"}}
    output_batches:
      - - json_equals: [{op: delete, id: 1, price: null}, {op: insert, id: 2, price: "9.99"}]
          metadata_equals: {rule: live_prices}

  - name: an update passes only if the price changed
    input_batch:
      - json_content:
          {op: update, database: shop, table: products, key: {id: 1},
           before: {id: 1, status: live, price: "10.00", stock: 5}, after: {id: 1, status: live, price: "10.00", stock: 4}}
      - json_content:
          {op: update, database: shop, table: products, key: {id: 1},
           before: {id: 1, status: live, price: "10.00", stock: 4}, after: {id: 1, status: live, price: "12.00", stock: 4}}
    output_batches:
      - - json_equals: [{op: update, id: 1, price: "12.00"}]
