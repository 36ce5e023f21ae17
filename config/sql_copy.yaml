# Creates the tables of shop in PostgreSQL, loads them, and follows their rows and DDL.
# For a copy in MySQL or MariaDB, set TARGET_DSN to mysql://user:password@host:3306/.
input:
  mysql_binlog:
    dsn: ${MYSQL_DSN:cdc:secret@tcp(127.0.0.1:3306)/}
    tables: [shop.*]
    start_from: snapshot

output:
  sql_writer:
    dsn: ${TARGET_DSN:postgres://app:secret@127.0.0.1:5432/warehouse}
