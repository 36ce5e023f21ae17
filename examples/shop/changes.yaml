# Keeps the prices of live products, for GET /prices/ID.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  canal_server:
    addresses: ["${CANAL_ADDRESSES:127.0.0.1:11111}"]
    destination: example
    tables: [shop.products]

pipeline:
  processors:
    - change_filter:
        rules:
          - name: live_prices
            where: this.status == "live"
            changed: [price]
            columns: [price]
            processors:
              - record_price: {}

output:
  drop: {}
