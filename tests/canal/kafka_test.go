package canal_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	pb "github.com/sluice/sluice/internal/testkit/canalpb"
	"github.com/sluice/sluice/internal/testkit/testcanal"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// The partitions are those that canal's own code chose for these keys.
func TestCanalFormatIsPartitionedAsCanalDoes(t *testing.T) {
	t.Parallel()
	orders := testcanal.Table{Database: "shop", Name: "orders", Columns: []testcanal.Column{
		{Name: "id", Type: "bigint", Key: true}, {Name: "city", Type: "varchar(20)", Key: true},
	}}
	for _, c := range []struct{ maxRows, partitions, id, city, want string }{{"1", "8", "7", "", "1"}, {"100", "6", "1001", "杭州😀", "4"}} {
		server, log, kafka := testcanal.Start(t), testcanal.NewLog(), testserver.StartKafka(t)
		topic := kafka.NewTopic(t, 8)
		// An empty string adds nothing to the hash. The second row belongs elsewhere.
		server.Append(log.Insert(orders, row{c.id, c.city}, row{c.id, c.city + "!"}), log.Statement(orders, pb.EventType_ERASE, "DROP TABLE orders"))
		p := reader(t, server.Addr, "", fmt.Sprintf(`
pipeline: {processors: [change_format: {canal: {max_rows: %s}}]}
output: {kafka_producer: {brokers: [%q], topic: %s, key: "", canal_partitioning: {partition_hash: 'shop.orders:$pk$', partitions: %s}}}`,
			c.maxRows, kafka.Brokers, topic, c.partitions)).Start()
		p.Await("acks", server.AllAcked)
		partitions := map[string]string{}
		for _, record := range kafka.Records(t, topic) {
			require.Nil(t, record.Key)
			partitions[gjson.GetBytes(record.Value, "[type,data.#.city]").Raw] = fmt.Sprint(record.Partition)
		}
		require.Len(t, partitions, 3)
		require.Equal(t, c.want, partitions[`["INSERT",["`+c.city+`"]]`])
		require.Equal(t, "0", partitions[`["ERASE"]`])
	}
}

// throughExample runs an example on a new table until its topic has count records.
func throughExample(t *testing.T, name string, count int, topicOf func(database string) string) []*kgo.Record {
	mysql := testserver.SharedMySQL(t, testserver.MySQL84)
	database := mysql.NewDatabase(t)
	topic := topicOf(database)
	kafka := testserver.StartFakeKafka(t, kfake.SeedTopics(1, topic))
	mysql.Exec(t, database, "CREATE TABLE orders (id INT PRIMARY KEY, total DECIMAL(10,2), paid TIMESTAMP)")
	p := example(t, name, "MYSQL_DSN="+mysql.DSN(), "MYSQL_TABLES="+database+".*", "KAFKA_BROKERS="+kafka.Brokers).AwaitReady()
	mysql.Exec(t, database, "INSERT INTO orders VALUES (1, 10.5, FROM_UNIXTIME(1718000014))", "UPDATE orders SET id = 2")
	p.Await("records", func() bool { return kafka.Count(t, topic) >= count })
	p.Stop()
	return kafka.Records(t, topic)
}

func TestCanalExample(t *testing.T) {
	t.Parallel()
	var got []string
	for _, record := range throughExample(t, "mysql_to_kafka_canal.yaml", 3, func(string) string { return "example" }) {
		require.Nil(t, record.Key)
		got = append(got, gjson.GetBytes(record.Value, "[type,data.0]").Raw)
	}
	const rest = `,"total":"10.50","paid":"2024-06-10 14:13:34"}]`
	require.Equal(t, []string{`["INSERT",{"id":"1"` + rest, `["DELETE",{"id":"1"` + rest, `["INSERT",{"id":"2"` + rest}, got)
}

func TestDebeziumExample(t *testing.T) {
	t.Parallel()
	records := throughExample(t, "mysql_to_kafka_debezium.yaml", 4, func(database string) string { return "dbserver1." + database + ".orders" })
	var got []string
	for _, record := range records {
		got = append(got, fmt.Sprintf("%s %s %s", record.Key, gjson.GetBytes(record.Value, "[op,after.total]").Raw, record.Headers))
	}
	require.Equal(t, []string{
		`{"id":1} ["c","10.50"] []`,
		`{"id":1} ["d"] [{__debezium.newkey {"id":2}}]`,
		`{"id":1}  [{__debezium.newkey {"id":2}}]`,
		`{"id":2} ["c","10.50"] [{__debezium.oldkey {"id":1}}]`,
	}, got)
	require.Nil(t, records[2].Value)
}
