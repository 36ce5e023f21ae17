package inputdts

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/failure"
)

// maxDoublings bounds the growth of the patience with a silent DStore.
const maxDoublings = 3

// errSilent marks a DStore that answers, but with no records. DTS sends
// heartbeats, so that is a fault even while the source is idle.
var errSilent = errors.New("DTS answers, but has sent no record")

func silentAt(offset int64, since time.Time) error {
	return failure.Retryf("%w from offset %d for %v, not even a heartbeat", errSilent, offset, time.Since(since).Round(time.Second)).
		WithFix("if a new connection does not cure it, check in the DTS console that the task is running")
}

// watchdog follows a silence from one connection to the next. Only waitingSince is
// for any goroutine.
type watchdog struct {
	// since is when the wait for a new record began.
	since atomic.Pointer[time.Time]
	// givenUp counts the connections that were given up in this silence.
	givenUp    int
	reconnects *service.MetricCounter
	last       fingerprint
}

// fingerprint tells whether an offset still holds the record that it held.
type fingerprint struct {
	cluster  string
	offset   int64
	checksum uint32
}

func fingerprintOf(cluster string, r *kgo.Record) fingerprint {
	return fingerprint{cluster, r.Offset, crc32.ChecksumIEEE(r.Value)}
}

func (w *watchdog) wait() { w.since.CompareAndSwap(nil, new(time.Now())) }

func (w *watchdog) waitingSince() time.Time { return *cmp.Or(w.since.Load(), &time.Time{}) }

func (w *watchdog) reset() {
	w.since.Store(nil)
	w.givenUp = 0
}

// examine looks at the store on a new connection. After a silence it first seeks
// the acknowledged position by time, as the SDK does; otherwise sought is -1.
func (w *watchdog) examine(ctx context.Context, d *dstore, acked position) (held *span, sought int64, err error) {
	sought = -1
	if w.givenUp > 0 && acked.seconds != 0 && acked.cluster == d.cluster {
		sought, err = d.offsetAt(ctx, acked.seconds)
		if err != nil {
			return nil, 0, err
		}
	}
	held, err = d.span(ctx)
	if err != nil {
		return nil, 0, err
	}
	if w.last == (fingerprint{}) || w.last.cluster != d.cluster || w.last.offset < held.start {
		held.isRenumbered = sought > acked.offset+1
		return held, sought, nil
	}
	var records []*kgo.Record
	if w.last.offset < held.end {
		records, _, err = d.fetch(ctx, w.last.offset)
	}
	held.isRenumbered = len(records) == 0 || fingerprintOf(d.cluster, records[0]) != w.last
	return held, sought, err
}
