# Loads shop.products into Redis and keeps it in step: one JSON string a row.
input:
  mysql_binlog:
    dsn: ${MYSQL_DSN:cdc:secret@tcp(127.0.0.1:3306)/}
    tables: [shop.products]
    start_from: snapshot

output:
  redis_writer:
    url: ${REDIS_URL:redis://127.0.0.1:6379}
    key: product:${! this.key.id }
    mode: set
    on_truncate: clear
