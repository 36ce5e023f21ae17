package kafka_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

const shortBatches = "stop_at_end: true, max_batch_count: 20"

// writeKeyed spreads values over 40 keys, and returns those of each key.
func (t topic) writeKeyed(luck *rand.Rand, values []string) map[string][]string {
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: t.name, Key: fmt.Append(nil, "k", luck.IntN(40)), Value: []byte(value)})
	}
	t.Produce(t.tb, records...)
	return byKey(records)
}

func byKey(records []*kgo.Record) map[string][]string {
	values := map[string][]string{}
	for _, record := range records {
		values[string(record.Key)] = append(values[string(record.Key)], string(record.Value))
	}
	return values
}

func TestBatchesOverlapAndKeepTheirOrder(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartFakeKafka(t), 1)
	out := topic{testserver.StartDistantKafka(t, 10*time.Millisecond, kfake.AllowAutoTopicCreation(), kfake.DefaultNumPartitions(1)), t, "created"}
	want := numbers("", 0, 3000)
	in.write(0, want...)
	joined := out.Fake.Fault(kfake.Fault{Keys: produces, Count: -1, Observe: true, When: func(r kmsg.Request) bool { return batchOf(r).NumRecords > 20 }})
	pipeline(t, in.input(shortBatches), out.output(`key: "${! counter() - 1 }"`)).Start().Succeeds()
	require.Equal(t, want, out.values())
	require.Positive(t, joined.Hits(), "no request held records of two batches")
	for _, record := range out.records() {
		require.Equal(t, record.Value, record.Key, "the counter is read in order")
	}
}

func holds(r kmsg.Request, text string) bool {
	for _, written := range r.(*kmsg.ProduceRequest).Topics {
		for _, partition := range written.Partitions {
			if bytes.Contains(partition.Records, []byte(text)) {
				return true
			}
		}
	}
	return false
}

// lastOfEach leaves out every value that comes again later.
func lastOfEach(values []string) (last []string) {
	for i, value := range values {
		if !slices.Contains(values[i+1:], value) {
			last = append(last, value)
		}
	}
	return last
}

// The name of each subtest is its seed.
func TestFailuresAmongOverlappingBatchesLeaveEachKeyInOrder(t *testing.T) {
	t.Parallel()
	const refused = "refused by the broker"
	for seed := range 6 {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			luck := rand.New(rand.NewPCG(uint64(seed), 1))
			in := newTopic(t, testserver.StartFakeKafka(t), 1)
			out := newTopic(t, testserver.StartDistantKafka(t, 2*time.Millisecond), 1+luck.Int32N(6))
			values := numbers("", 0, 3000)
			values[500+luck.IntN(1000)], values[1500+luck.IntN(1000)] = refused, refused
			want := in.writeKeyed(luck, values)

			out.Fake.Fault(kfake.Fault{Keys: produces, Count: -1, Err: kerr.InvalidRecord, When: func(r kmsg.Request) bool { return holds(r, refused) }})
			var faults []*kfake.FaultHandle
			// The client retries the first two itself, and the broker writes what it says has timed out.
			for _, err := range []*kerr.Error{kerr.NotLeaderForPartition, kerr.RequestTimedOut, kerr.UnknownServerError, kerr.UnknownServerError} {
				var skips atomic.Int64
				skips.Store(3 + luck.Int64N(25))
				faults = append(faults, out.Fake.Fault(kfake.Fault{Keys: produces, Err: err, When: func(kmsg.Request) bool { return skips.Add(-1) < 0 }}))
			}
			input := in.input(fmt.Sprintf("%s, on_reject: skip, lanes: %d", shortBatches, []int{1, 8, 32}[seed%3]))
			// The shorter timeout gives up on writes that the client still holds.
			process := pipeline(t, input, out.output("compression: none, timeout: "+[]string{"10s", "200ms"}[seed%2])).Start()
			process.Await("a failure", func() bool { return faults[2].Hits() > 0 })
			out.SetDown(false)
			require.NotContains(t, process.Succeeds().Log(), "one lane")

			got := byKey(out.records())
			for key, values := range want {
				require.Equal(t, slices.DeleteFunc(values, func(v string) bool { return v == refused }), lastOfEach(got[key]), key)
			}
		})
	}
}

func TestABrokerThatMeasuresABatchUnpackedGetsSmallerOnes(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartFakeKafka(t), 1)
	out := newTopic(t, testserver.StartDistantKafka(t, 10*time.Millisecond), 1)
	out.configure("max.message.bytes", "4096")
	want := numbers(string(bytes.Repeat([]byte("x"), 1000)), 0, 600)
	in.write(0, want...)
	tooLarge := out.Fake.Fault(kfake.Fault{Keys: produces, Count: -1, Err: kerr.MessageTooLarge, When: func(r kmsg.Request) bool { return batchOf(r).NumRecords > 4 }})
	pipeline(t, in.input(shortBatches), out.output("")).Start().Succeeds()
	require.Equal(t, want, lastOfEach(out.values()))
	require.Positive(t, tooLarge.Hits())
	require.Less(t, tooLarge.Hits(), 15, "batches were still merged")
}
