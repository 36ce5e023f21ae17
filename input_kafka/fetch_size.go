package inputkafka

import (
	"sync"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// fetchedBytes is the memory for one fetch from each broker, and leastFetchedBytes the
	// least that one broker gets of it.
	fetchedBytes, leastFetchedBytes = 4 << 20, 1 << 20
	// firstFetchBytes is asked for until the compression is known.
	firstFetchBytes = 64 << 10
)

// fetchSizer bounds fetches by the memory that they take. A broker counts compressed
// bytes, and the client unpacks all of them at once, often to twenty times the size.
type fetchSizer struct {
	mu      sync.Mutex // guards all below
	brokers map[int32]bool
	// These sum up recent record batches.
	packed, unpacked int64
}

var _ kgo.HookFetchBatchRead = (*fetchSizer)(nil)

func (s *fetchSizer) OnFetchBatchRead(broker kgo.BrokerMetadata, _ string, _ int32, batch kgo.FetchBatchMetrics) {
	const batchHeaderBytes = 61
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.brokers == nil {
		s.brokers = map[int32]bool{}
	}
	s.brokers[broker.NodeID] = true
	if s.unpacked > 2*fetchedBytes {
		s.packed, s.unpacked = s.packed/2, s.unpacked/2
	}
	s.packed += int64(batch.CompressedBytes + batchHeaderBytes)
	s.unpacked += int64(batch.UncompressedBytes + batch.NumRecords*int(unsafe.Sizeof(kgo.Record{})))
}

// next is how much to ask of each broker. A first record batch comes whatever its size.
func (s *fetchSizer) next() int32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unpacked == 0 {
		return firstFetchBytes
	}
	room := int64(max(fetchedBytes/len(s.brokers), leastFetchedBytes))
	return int32(min(max(room*s.packed/s.unpacked, 1), fetchBytes))
}
