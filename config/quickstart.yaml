# Prints the changes in a small binlog file from MySQL 8.4. Run it from the
# repository's top directory:
#   go run ./cmd/connect run config/quickstart.yaml
input:
  mysql_binlog:
    files: [config/quickstart-binlog.000001]

output:
  stdout: {}

http:
  enabled: false

logger:
  level: warn
