package search

import (
	"cmp"
	"context"
	"hash/maphash"
	"sync"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/rowsink"
)

// leastShareBytes keeps a small batch in one request, since each costs the
// server a sync of its log.
const leastShareBytes = 128 << 10

var shareSeed = maphash.MakeSeed()

// Apply is rowsink.Store's. A server indexes one request on one thread for each
// shard, so a large batch goes in several at once. All writes to one id are in
// one share, in order, and every share has ended before a retry can begin.
func (w *writer) Apply(ctx context.Context, writes []rowsink.Write) error {
	size := 0
	for i := range writes {
		size += actionBytes + len(writes[i].Value)
	}
	shares := make([][]rowsink.Write, min(max(size/leastShareBytes, 1), w.parallelRequests))
	if len(shares) == 1 {
		return w.applyInOrder(ctx, writes)
	}
	for _, write := range writes {
		n := maphash.String(shareSeed, write.Location[locationID]) % uint64(len(shares))
		shares[n] = append(shares[n], write)
	}
	faults := make([]error, len(shares))
	var sending sync.WaitGroup
	for n, share := range shares {
		sending.Go(func() { faults[n] = w.applyInOrder(ctx, share) })
	}
	sending.Wait()

	var reject error
	for _, fault := range faults {
		if fault != nil && failure.ClassOf(fault) != failure.Reject {
			return fault // in doubt, nothing is skipped
		}
		reject = cmp.Or(reject, fault)
	}
	return reject
}
