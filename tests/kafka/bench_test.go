package kafka_test

import (
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// checksum does not depend on order, which partitions do not share.
type checksum struct {
	count int
	sum   uint64
}

func (c *checksum) add(data []byte) {
	c.count, c.sum = c.count+1, c.sum+uint64(crc32.ChecksumIEEE(data))
}

// drain visits the count records that the topic must hold, then deletes it.
func (t topic) drain(count int, visit func(*kgo.Record)) {
	require.Equal(t.tb, count, t.Count(t.tb, t.name))
	client := t.Client(t.tb, kgo.ConsumeTopics(t.name), kgo.FetchMaxBytes(4<<20))
	for count > 0 {
		fetches := client.PollFetches(t.tb.Context())
		require.NoError(t.tb, fetches.Err())
		fetches.EachRecord(visit)
		count -= fetches.NumRecords()
	}
	client.Close()
	_, err := t.admin().DeleteTopic(t.tb.Context(), t.name)
	require.NoError(t.tb, err)
}

// benchmarkReading gives each contender a topic of 350-byte events, and a new group.
func benchmarkReading(b *testing.B, next func(b *testing.B, by testbench.Interface, in topic, group string, partitions int32, want checksum) (*exec.Cmd, func())) {
	for _, partitions := range []int32{1, 64} {
		testbench.Shape(b, fmt.Sprintf("%d-partitions", partitions), 150_000, func(b *testing.B, count int) {
			in := newTopic(b, testserver.StartKafka(b), partitions)
			producer := must(newPlainProducer(in.Brokers, in.name))
			defer producer.client.Close()
			var want checksum
			for n := range count {
				event := fmt.Appendf(nil, `{"@event_name":"orderConfirmed","id":%d,"customer":%d,"reference":%q,"email":"user%[1]d@example.com","note":%[4]q}`,
					n, n*7919%100000, rand.Text(), strings.Repeat("Leave it at the door. ", 10))
				want.add(event)
				producer.send(strconv.AppendInt(nil, int64(n), 10), event)
			}
			require.NoError(b, producer.flush())
			for _, by := range append(testbench.Interfaces, "franz-go") {
				b.Run("by="+string(by), func(b *testing.B) {
					testbench.Measure(b, want.count, func() (*exec.Cmd, func()) { return next(b, by, in, rand.Text(), partitions, want) })
				})
			}
		})
	}
}

func BenchmarkKafkaConsume(b *testing.B) {
	benchmarkReading(b, func(b *testing.B, by testbench.Interface, in topic, group string, _ int32, want checksum) (*exec.Cmd, func()) {
		cmd := testbench.Peer("consume", in.Brokers, in.name, group, strconv.Itoa(want.count))
		if slices.Contains(testbench.Interfaces, by) {
			cmd = by.Command(b, pipeline(b, in.inputOf(group, "stop_at_end: true"), testbench.ToStdout))
		}
		eachLine := testbench.Capture(b, cmd)
		return cmd, func() {
			var got checksum
			eachLine(got.add)
			require.Equal(b, want, got)
		}
	})
}

func BenchmarkKafkaToKafka(b *testing.B) {
	benchmarkReading(b, func(b *testing.B, by testbench.Interface, in topic, group string, partitions int32, want checksum) (*exec.Cmd, func()) {
		out := newTopic(b, in.Kafka, partitions)
		cmd := testbench.Peer("copy", in.Brokers, in.name, group, strconv.Itoa(want.count), out.name)
		if slices.Contains(testbench.Interfaces, by) {
			cmd = by.Command(b, pipeline(b, in.inputOf(group, "stop_at_end: true"), out.output("")))
		}
		return cmd, func() {
			var got checksum
			out.drain(want.count, func(record *kgo.Record) { got.add(record.Value) })
			require.Equal(b, want, got)
		}
	})
}

func wideTable() testbench.Table {
	table := testbench.Table{Columns: "id INT PRIMARY KEY, customer INT", Values: "n, n*7919%100000"}
	for i := range 99 {
		table.Columns += fmt.Sprintf(", number%d INT, text%[1]d VARCHAR(20)", i)
		table.Values += fmt.Sprintf(", n%%%d, CONCAT('v', n+%[1]d)", i+2)
	}
	return table
}

func BenchmarkMySQLToKafka(b *testing.B) {
	narrow := testbench.Table{Columns: "id INT PRIMARY KEY, customer INT, name VARCHAR(30)", Values: "n, n*7919%100000, CONCAT('name ', n)"}
	for _, shape := range []struct {
		name                 string
		table                testbench.Table
		rows, perTransaction int
		partitions           int32
		roundTrip            time.Duration
	}{
		{"1-partition", testbench.Orders, 200_000, 100, 1, 0},
		{"1-partition-20ms-away", testbench.Orders, 200_000, 100, 1, 20 * time.Millisecond},
		{"64-partitions", testbench.Orders, 200_000, 100, 64, 0},
		{"64-partitions-20ms-away", testbench.Orders, 200_000, 100, 64, 20 * time.Millisecond},
		{"3-columns", narrow, 200_000, 1000, 8, 0},
		{"200-columns", wideTable(), 8_000, 100, 8, 0},
		{"single-row-transactions", testbench.Orders, 20_000, 1, 8, 0},
	} {
		testbench.Shape(b, shape.name, shape.rows, func(b *testing.B, rows int) {
			cluster, contenders := testserver.StartKafka(b), append(testbench.Interfaces, "go-mysql")
			if shape.roundTrip > 0 {
				cluster, contenders = testserver.StartDistantKafka(b, shape.roundTrip), testbench.Interfaces
			}
			backlog := testbench.WriteBacklog(b, testserver.SharedMySQL(b, testserver.MySQL84), shape.table, 1, rows, shape.perTransaction)
			contend := func(name string, by testbench.Interface, cluster *testserver.Kafka) {
				b.Run("by="+name, func(b *testing.B) {
					testbench.Measure(b, backlog.Rows, func() (*exec.Cmd, func()) {
						out := newTopic(b, cluster, shape.partitions)
						cmd := testbench.Peer("canal", append([]string{out.Brokers, out.name}, backlog.Args()...)...)
						if slices.Contains(testbench.Interfaces, by) {
							cmd = by.Command(b, pipeline(b, "input: {"+backlog.Input()+"}", out.output("")))
						}
						return cmd, func() { checkBacklog(out, backlog) }
					})
				})
			}
			for _, by := range contenders {
				contend(string(by), by, cluster)
			}
			if shape.roundTrip == 0 {
				backlog.MeasureReading(b)
			} else {
				contend(testbench.NoDelay, testbench.Binary, testserver.StartDistantKafka(b, time.Nanosecond))
			}
		})
	}
}

// checkBacklog wants each row once, in order within its partition. The contenders
// write most types differently, so the checksum is of two integer columns.
func checkBacklog(out topic, backlog testbench.Backlog) {
	var sum uint64
	last := map[int32]int64{}
	out.drain(backlog.Rows, func(record *kgo.Record) {
		row := gjson.GetBytes(record.Value, "after")
		id := row.Get("id").Int()
		if id <= last[record.Partition] {
			out.tb.Fatalf("row %d follows row %d", id, last[record.Partition])
		}
		last[record.Partition] = id
		sum += uint64(crc32.ChecksumIEEE(fmt.Append(nil, id, row.Get("customer").Int())))
	})
	want := backlog.Server.Query(out.tb, "SELECT SUM(CRC32(CONCAT(id, ' ', customer))) FROM "+backlog.Database+".t0")
	require.Equal(out.tb, want[0][0], strconv.FormatUint(sum, 10))
}
