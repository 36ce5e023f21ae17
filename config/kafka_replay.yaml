# Prints a topic, and lets the holder of an OIDC token have records sent again:
#
#   curl -H "Authorization: Bearer $TOKEN" http://127.0.0.1:4195/message/replay \
#     -d '{"topic":"orders","partition":0,"offset":500,"count":10}'
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  kafka_consumer:
    brokers: ["${KAFKA_BROKERS:127.0.0.1:9092}"]
    topics: ["${KAFKA_TOPIC:orders}"]
    group: ${KAFKA_GROUP:billing}
    # The provider and the audience come from AZURE_APP_WELL_KNOWN_URL and
    # AZURE_APP_CLIENT_ID, unless well_known_url and audience are set here.
    replay:
      enabled: true

pipeline:
  processors:
    - mapping: 'root = if @kafka_replay == true { "replayed: " + content() }'

output:
  stdout: {}
