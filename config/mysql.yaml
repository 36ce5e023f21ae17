# Prints the existing rows of some tables, and then their changes. The position
# is kept in ./sluice-state, so a restart goes on where it stopped.
input:
  mysql_binlog:
    dsn: ${MYSQL_DSN:cdc:secret@tcp(127.0.0.1:3306)/}
    tables: ["${MYSQL_TABLES:shop.*}"]
    start_from: snapshot

output:
  stdout: {}
  processors:
    - archive: {format: lines} # one write for each batch
