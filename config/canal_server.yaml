# Prints the changes of a canal destination as JSON lines.
input:
  canal_server:
    addresses: ["${CANAL_ADDRESSES:127.0.0.1:11111}"]
    destination: ${CANAL_DESTINATION:example}
    user: ${CANAL_USER:canal}
    password: "${CANAL_PASSWORD:}"
    tables: [shop.*]
    time_zone: ${CANAL_TIME_ZONE:Asia/Shanghai} # that of the canal server's JVM

output:
  stdout: {}
