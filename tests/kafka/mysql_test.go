package kafka_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestTheMySQLExampleSurvivesABrokerOutageInOrder(t *testing.T) {
	t.Parallel()
	const rows, rounds = 200, 30
	server := testserver.SharedMySQL(t, testserver.MySQL84)
	database := server.NewDatabase(t)
	server.Exec(t, database, "CREATE TABLE stock (id INT PRIMARY KEY, n INT)")
	cluster := testserver.StartFakeKafka(t)
	cluster.CreateTopicsOnDemand(testserver.Creation{Partitions: 6})
	out := topic{cluster, t, "cdc." + database + ".stock"}
	process := example(t, "mysql_to_kafka.yaml", "MYSQL_DSN="+server.DSN(), "MYSQL_TABLES="+database+".*", "KAFKA_BROKERS="+cluster.Brokers).Start().AwaitReady()
	update := func(times int) {
		server.Exec(t, database, slices.Repeat([]string{"UPDATE stock SET n = n+1"}, times)...)
	}

	server.Exec(t, database, "ALTER DATABASE "+database+" CHARACTER SET utf8mb4",
		fmt.Sprintf("INSERT INTO stock WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM s WHERE i<%d) SELECT i, 0 FROM s", rows))
	process.Await("the inserts", func() bool { return out.Count(t, out.name) == rows })
	// The outage comes in the middle of a write, which only some partitions have.
	halfWritten := cluster.Fake.Fault(kfake.Fault{Keys: produces, Partitions: []int32{0, 1}, Err: kerr.NotEnoughReplicas, Count: -1})
	update(rounds / 3)
	process.Await("a refused write", func() bool { return halfWritten.Hits() > 0 })
	cluster.SetDown(true)
	update(rounds / 3)
	process.AwaitLog("will be retried")
	halfWritten.Remove()
	cluster.Fake.ShufflePartitionLeaders()
	cluster.SetDown(false)
	update(rounds / 3)
	server.Exec(t, database, "DELETE FROM stock")
	process.Await("the tombstones", func() bool {
		return len(slices.DeleteFunc(out.values(), func(value string) bool { return value != "" })) >= rows
	})
	process.Stop()

	// A resend may repeat steps, but may never skip one, and must reach the last.
	steps, homes := map[string]int64{}, map[string]int32{}
	for _, record := range out.records() {
		key, step := string(record.Key), gjson.GetBytes(record.Value, "after.n").Int()
		if record.Value == nil {
			step = rounds + 2
		} else if gjson.GetBytes(record.Value, "op").Str == "delete" {
			step = rounds + 1
		}
		if before, seen := steps[key]; seen {
			require.LessOrEqual(t, step, before+1, key)
			require.Equal(t, homes[key], record.Partition, key)
		} else {
			require.Zero(t, step, key)
		}
		require.Len(t, record.Headers, 2)
		steps[key], homes[key] = step, record.Partition
	}
	for id := 1; id <= rows; id++ {
		require.EqualValues(t, rounds+2, steps[`{"id":`+strconv.Itoa(id)+`}`], id)
	}
}

func TestTheMySQLExampleGivesEachTableATopicWhateverItsName(t *testing.T) {
	t.Parallel()
	server, cluster := testserver.SharedMySQL(t, testserver.MySQL84), testserver.StartFakeKafka(t)
	cluster.CreateTopicsOnDemand(testserver.Creation{Partitions: 1})
	database := server.NewDatabase(t)
	tables := []string{"订单", "用户", "a.b", "a_b", "a b", "a$b", strings.Repeat("表", 40) + "1", strings.Repeat("表", 40) + "2"}
	for _, table := range tables {
		server.Exec(t, database, "CREATE TABLE `"+table+"` (id INT PRIMARY KEY)")
	}
	process := example(t, "mysql_to_kafka.yaml", "MYSQL_DSN="+server.DSN(), "MYSQL_TABLES="+database+".*", "KAFKA_BROKERS="+cluster.Brokers).Start().AwaitReady()
	for _, table := range tables {
		server.Exec(t, database, "INSERT INTO `"+table+"` VALUES (1)")
	}
	admin := kadm.NewClient(cluster.Client(t))
	process.Await("a topic for each table", func() bool { return len(must(admin.ListTopics(t.Context()))) == len(tables) })
	var written []string
	for name := range must(admin.ListTopics(t.Context())) {
		process.Await("its row", func() bool { return cluster.Count(t, name) == 1 })
		written = append(written, gjson.GetBytes(cluster.Records(t, name)[0].Value, "table").Str)
	}
	require.ElementsMatch(t, tables, written)
	require.NotNil(t, cluster.Fake.TopicInfo("cdc."+database+".a_b"))
}

func TestForeignFormatsReachKafkaAsTheirConsumersExpect(t *testing.T) {
	t.Parallel()
	server, cluster := testserver.SharedMySQL(t, testserver.MySQL84), testserver.StartKafka(t)
	database := server.NewDatabase(t)
	server.Exec(t, database, "CREATE TABLE orders (id INT PRIMARY KEY)")
	start := server.Position(t)
	server.Exec(t, database, "INSERT INTO orders VALUES (1), (2), (5)", "UPDATE orders SET id = 7 WHERE id = 2")
	run := func(format, options string, partitions int32) topic {
		out := newTopic(t, cluster, partitions)
		pipeline(t, fmt.Sprintf("input: {mysql_binlog: {dsn: %q, tables: [%s.*], start_from: %q, stop_at_end: true}}", server.DSN(), database, start),
			"pipeline: {processors: [{change_format: {"+format+"}}]}", out.output(options)).Start().Succeeds()
		return out
	}

	// Java hashes the text of a digit to 48 more than its value.
	for _, format := range []string{"format: canal", "format: canal, canal: {max_rows: 10}"} {
		placed := map[int32][]string{}
		for _, record := range run(format, `canal_partitioning: {partition_hash: '.*\..*:$pk$', database_hash: false}`, 4).records() {
			for _, id := range gjson.GetBytes(record.Value, "data.#.id").Array() {
				placed[record.Partition] = append(placed[record.Partition], gjson.GetBytes(record.Value, "type").Str+" "+id.Str)
			}
		}
		require.Equal(t, map[int32][]string{1: {"INSERT 1", "INSERT 5"}, 2: {"INSERT 2", "DELETE 2"}, 3: {"INSERT 7"}}, placed, format)
	}

	records := run("format: debezium", "metadata: {include_prefixes: [__debezium.]}", 1).records()[3:]
	for _, record := range records {
		if record.Value != nil {
			record.Value = []byte(gjson.GetBytes(record.Value, "op").Str)
		}
	}
	require.Equal(t, []string{
		`"{\"id\":2}" "d" __debezium.newkey={"id":7}`,
		`"{\"id\":2}" null __debezium.newkey={"id":7}`,
		`"{\"id\":7}" "c" __debezium.oldkey={"id":2}`,
	}, describe(records))
}
