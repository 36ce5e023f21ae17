package kafka_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

const openReplay = "replay: {enabled: true, allow_unauthenticated: true}"

// withCompactedTail has one record, and then two offsets with none.
func withCompactedTail(t *testing.T, brokers *kversion.Versions, keepsEmptyBatch bool) topic {
	in := newTopic(t, testserver.StartFakeKafka(t, kfake.MaxVersions(brokers)), 1)
	in.write(0, "kept")
	// The fake sends whole batches up to a fetch's size, so these do not come with the first.
	producer := in.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(2<<20))
	large := []byte(strings.Repeat("x", 1<<20-100))
	require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: in.name, Value: large}, &kgo.Record{Topic: in.name}).FirstErr())
	in.CompactTail(in.name, 1, keepsEmptyBatch)
	return in
}

func TestTheEndIsReachedThoughCompactionRemovedTheLastRecords(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		brokers         *kversion.Versions
		keepsEmptyBatch bool
	}{
		"an empty batch":       {kversion.Tip(), true},
		"no batch":             {kversion.V3_7_0(), false},
		"no batch, before 3.5": {kversion.V2_7_0(), false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in, address := withCompactedTail(t, c.brokers, c.keepsEmptyBatch), freeAddress(t)
			reader := pipeline(t, in.input("stop_at_end: true"), stdout).Start()
			replayer := pipeline(t, "http: {address: "+address+"}", in.inputOf("replayer", "start_from: latest, "+openReplay), stdout).Start().AwaitReady()

			status, text := post(t, "http://"+address+"/message/replay", replayBody(in.name, 0, 0, 10))
			require.Equal(t, http.StatusOK, status, text)
			require.JSONEq(t, `{"delivered":1,"next_offset":3}`, text)
			require.Equal(t, []string{"kept"}, replayer.AwaitLines(1))
			reader.Await("the end", reader.Exited)
			require.Equal(t, []string{"kept"}, reader.Succeeds().Lines())
		})
	}
}

func TestABacklogInSlowTieredStorageIsRead(t *testing.T) {
	t.Parallel()
	for name, brokers := range map[string]*kversion.Versions{"3.7": kversion.V3_7_0(), "one that cannot list it": kversion.V2_8_0()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in, address := newTopic(t, testserver.StartFakeKafka(t, kfake.MaxVersions(brokers)), 1), freeAddress(t)
			in.write(0, numbers("", 0, 5)...)
			in.TierAway(in.name, 1200*time.Millisecond)
			in.write(0, numbers("", 5, 10)...)
			reader := pipeline(t, in.input("stop_at_end: true"), stdout).Start()
			replayer := pipeline(t, "http: {address: "+address+"}", in.inputOf("replayer", "start_from: latest, "+openReplay), stdout).Start().AwaitReady()

			status, text := post(t, "http://"+address+"/message/replay", replayBody(in.name, 0, 0, 10))
			require.Equal(t, http.StatusOK, status, text)
			require.Equal(t, numbers("", 0, 10), replayer.AwaitLines(10))
			reader.Await("the end", reader.Exited)
			require.Equal(t, numbers("", 0, 10), reader.Succeeds().Lines())
			require.Equal(t, map[int32]int64{0: 10}, in.committed())
		})
	}
}
