# Loads shop.products into Elasticsearch or OpenSearch and keeps it in step.
# Archived products leave the index, and their cost never enters it.
input:
  mysql_binlog:
    dsn: ${MYSQL_DSN:cdc:secret@tcp(127.0.0.1:3306)/}
    tables: [shop.products]
    start_from: snapshot

output:
  search_writer:
    url: ${SEARCH_URL:http://127.0.0.1:9200}
    index: products
    document: |
      root = if this.archived == 1 { deleted() } else { this.without("cost") }
    on_truncate: clear
