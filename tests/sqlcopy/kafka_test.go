package sqlcopy_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// relay brings a rig's changes to its target through a topic.
type relay struct {
	*rig
	kafka    *testserver.Kafka
	topic    string
	producer *testbinary.Pipeline
}

func newRelay(t *testing.T, r *rig, partitions int32) relay {
	kafka := testserver.StartKafka(t)
	topic := kafka.NewTopic(t, partitions)
	producer := testbinary.New(t, "input: {mysql_binlog: {dsn: %q, tables: [%s.*], start_from: snapshot, stop_at_end: true}}\noutput: {kafka_producer: {brokers: [%q], topic: %s}}",
		r.source.DSN(), r.database, kafka.Brokers, topic)
	producer.Start().Succeeds()
	return relay{r, kafka, topic, producer}
}

func (r relay) consume() *testbinary.Process {
	r.producer.Start().Succeeds()
	r.pipeline.Configure("input: {kafka_consumer: {brokers: [%q], topics: [%s], group: copy, start_from: earliest, stop_at_end: true}}\noutput: {sql_writer: {dsn: %q, %s}}",
		r.kafka.Brokers, r.topic, r.target.DSN(), r.output)
	return r.pipeline.Start()
}

// repeat produces the topic's records again from one on, as a producer that restarts does.
func (r relay) repeat(from int) {
	for _, record := range r.kafka.Records(r.t, r.topic)[from:] {
		r.kafka.Produce(r.t, &kgo.Record{Topic: r.topic, Partition: record.Partition, Key: record.Key, Value: record.Value})
	}
}

func TestEventsFromKafkaAreCopiedWithTheirDDL(t *testing.T) {
	eachRig(t, func(t *testing.T, rig *rig) {
		r := newRelay(t, rig, 1)
		r.exec("CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(5), b BLOB, at TIMESTAMP NULL, price DECIMAL(5,2), doc JSON)",
			`INSERT INTO t VALUES (1, 'x', 0x00ff, '2024-01-02 03:04:05', 1.5, '"text"'), (2, 'y', NULL, NULL, NULL, '{"a": [1]}')`,
			"ALTER TABLE t CHANGE a c VARCHAR(9), ADD d INT NOT NULL DEFAULT 7", "UPDATE t SET id = 3, c = 'longer' WHERE id = 1",
			"ALTER TABLE t DROP price", "DELETE FROM t WHERE id = 2")
		r.consume().Succeeds()
		r.requireEqual()
		r.repeat(1)
		r.consume().Succeeds()
		r.requireEqual()
		r.exec("TRUNCATE t", "INSERT INTO t (id) VALUES (9)", "RENAME TABLE t TO u", "INSERT INTO u (id) VALUES (10)")
		r.consume().Succeeds()
		r.requireEqual()

		r.exec("CREATE TABLE bag (v INT)", "INSERT INTO bag VALUES (1)")
		r.consume().FailsWith("a change may come twice")
	})
}

func TestUniqueValuesSurviveTheDisorderOfPartitions(t *testing.T) {
	eachRig(t, func(t *testing.T, rig *rig) {
		rig.inBoth("CREATE TABLE @t (id INT PRIMARY KEY, seat INT UNIQUE)")
		r, random := newRelay(t, rig, 4), rand.New(rand.NewPCG(1, 2))
		const rows = 8
		var seats []int
		for id := range rows {
			r.exec(fmt.Sprintf("INSERT INTO t VALUES (%d, %[1]d)", id))
			seats = append(seats, id)
		}
		for round := range 2 {
			var statements []string
			for range 40 {
				a, b := random.IntN(rows), random.IntN(rows)
				seats[a], seats[b] = seats[b], seats[a]
				statements = append(statements, fmt.Sprintf("UPDATE t SET seat = -1 WHERE id = %d", a),
					fmt.Sprintf("UPDATE t SET seat = %d WHERE id = %d", seats[b], b), fmt.Sprintf("UPDATE t SET seat = %d WHERE id = %d", seats[a], a))
			}
			r.exec(statements...)
			log := r.consume().Succeeds().Log()
			r.requireEqual()
			if round == 1 {
				require.Contains(t, log, "until no other row of")
			}
		}
		r.exec("TRUNCATE t")
		r.consume().FailsWith("several partitions")
	})
}
