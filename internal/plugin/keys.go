package plugin

import (
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/safety"
)

var (
	keySeed     = maphash.MakeSeed()
	errIndirect = errors.New("the input is a resource, or is beside or inside a stock input, so its changes are sent in one lane; " +
		"fix: make it the stream's input, or put it in a broker of Sluice's inputs")
)

// keys chooses the lane of each message, for `lanes`.
type keys struct {
	stream       *gate.Stream
	allowsUnsafe bool
	log          *service.Logger

	// fits is the last table that was found to fit the plan's stores. So do all with its key.
	fits atomic.Pointer[fit]
	// hasMisfit is set for good by a table that does not. Making only its rows barriers
	// would drain the lanes at each of them, which is slower than one lane.
	hasMisfit atomic.Bool
	// keyless counts Kafka's records until one has a key, and is negative from then on.
	keyless atomic.Int64
}

type fit struct {
	plan  *safety.Plan
	table *change.Table // nil for Kafka's records
}

// KeyOf implements lane.Pipeline. The table is not hashed with a row's key, since the
// shards of a table share their names in a sink.
func (k *keys) KeyOf(chunk message.Chunk, index int) (hash uint64, hasKey bool) {
	if records, ok := chunk.(message.Keyed); ok {
		key := records.RecordKey(index)
		k.noteRecord(key != nil)
		return maphash.Bytes(keySeed, key), key != nil && k.maySpread(nil)
	}
	changes := message.ChangesIn(chunk)
	if changes == nil || !changes.Op(index).IsRow() || changes.HasOldKey(index) || !k.maySpread(changes.Table(index)) {
		return 0, false
	}
	if table := changes.Table(index); table.Key == nil {
		return maphash.String(keySeed, table.Name), true
	}
	return foldedHash(changes.Key(index)), true
}

func (k *keys) noteRecord(hasKey bool) {
	const enoughToTell = 1000
	switch {
	case k.keyless.Load() < 0:
	case hasKey:
		k.keyless.Store(math.MinInt64)
	case k.keyless.Add(1) == enoughToTell:
		k.log.Warnf("Not using %s: the first %d records have no key, so they are sent in the order of their partitions; "+
			"fix: have the producer give them keys", safety.FieldLanes, enoughToTell)
	}
}

// foldedHash is the same for keys that MySQL's usual collations take for one, in letter
// case and trailing spaces, and for a number and its text.
func foldedHash(key []byte) uint64 {
	folded := make([]byte, 0, 128)
	for _, c := range key {
		if c != ' ' && c != '"' {
			folded = append(folded, c|0x20)
		}
	}
	return maphash.Bytes(keySeed, folded)
}

func (k *keys) maySpread(table *change.Table) bool {
	switch {
	case k.allowsUnsafe:
		return true
	case k.hasMisfit.Load():
		return false
	}
	now := fit{table: table}
	if k.stream != nil {
		now.plan = k.stream.Plan()
	}
	if last := k.fits.Load(); last != nil && last.plan == now.plan && hasSameKey(last.table, table) {
		return true
	}
	if err := now.misfit(); err != nil {
		if !k.hasMisfit.Swap(true) {
			k.log.Warnf("Not using %s: %v", safety.FieldLanes, err)
		}
		return false
	}
	k.fits.Store(new(now))
	return true
}

func hasSameKey(a, b *change.Table) bool {
	return a == b || a != nil && b != nil && slices.EqualFunc(a.Key, b.Key, func(i, j int) bool { return a.Columns[i].Name == b.Columns[j].Name })
}

func (f fit) misfit() error {
	if f.plan == nil || !f.plan.IsDirect() {
		return errIndirect
	}
	var columns []string
	for i := 0; f.table != nil && i < len(f.table.Key); i++ {
		columns = append(columns, f.table.Columns[f.table.Key[i]].Name)
	}
	for _, key := range f.plan.Keys {
		switch {
		case f.table != nil && !key.FitsRows(columns):
			return fmt.Errorf("the key of %s.%s is %v, and %w", f.table.Database, f.table.Name, columns, key.Misfit())
		case f.table == nil && !key.FitsRecords():
			return key.Misfit()
		}
	}
	return nil
}
