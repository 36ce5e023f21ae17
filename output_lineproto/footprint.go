package lineproto

import (
	"hash/maphash"
	"math"
	"math/bits"
	"slices"

	"github.com/sluice/sluice/internal/point"
)

// mixer is odd, so multiplying by it loses nothing of a hash.
const mixer = 0x9e3779b97f4a7c15

// footprint is what a batch writes, as far as order matters to a server: the last point of a
// series and time wins, and the first value of a column sets its type. It holds hashes, and
// a collision only costs a wait.
type footprint struct {
	seed maphash.Seed
	tick int64

	// points has the series and time of each line.
	points      []uint64
	first, last int64
	// index is points as a set. Most batches are apart in time, and never need it.
	index map[uint64]struct{}

	// columns has a bit for each type that a key of a measurement was given.
	columns map[uint64]uint16
	// layouts are the lists of keys and types that columns has already.
	layouts map[uint64]bool
}

func newFootprint(c *clock, points int) *footprint {
	return &footprint{
		seed: c.seed, tick: c.tick, points: make([]uint64, 0, points), first: math.MaxInt64, last: math.MinInt64,
		columns: map[uint64]uint16{}, layouts: map[uint64]bool{},
	}
}

func (f *footprint) add(p *point.Point, series []byte, at int64) {
	at /= f.tick
	f.points = append(f.points, maphash.Bytes(f.seed, series)^uint64(at)*mixer)
	f.first, f.last = min(f.first, at), max(f.last, at)

	var layout uint64
	f.eachColumn(p, func(column uint64, kind uint16) { layout = (layout ^ column + uint64(kind)) * mixer })
	if !f.layouts[layout] {
		f.layouts[layout] = true
		f.eachColumn(p, func(column uint64, kind uint16) { f.columns[column] |= kind })
	}
}

func (f *footprint) eachColumn(p *point.Point, visit func(column uint64, kind uint16)) {
	const tag = 1 << 15
	measurement := maphash.String(f.seed, p.Measurement) * mixer
	for i := range p.Tags {
		visit(measurement^maphash.String(f.seed, p.Tags[i].Key), tag)
	}
	for i := range p.Fields {
		// The kinds after String are written as strings.
		if field := &p.Fields[i]; field.Kind != point.Null {
			visit(measurement^maphash.String(f.seed, field.Key), 1<<min(field.Kind, point.String))
		}
	}
}

// conflictsWith tells for each line whether it must wait for the earlier batches.
func (f *footprint) conflictsWith(earlier []*footprint) []bool {
	conflicts := make([]bool, len(f.points))
	for _, other := range earlier {
		f.markShared(other, conflicts)
	}
	// Where a batch disagrees with itself, its own lines must not overtake each other.
	if slices.ContainsFunc(earlier, f.disagreesOnTypes) || f.disagreesOnTypes(f) && slices.Contains(conflicts, true) {
		return slices.Repeat([]bool{true}, len(conflicts))
	}
	return conflicts
}

func (f *footprint) markShared(earlier *footprint, conflicts []bool) {
	if f.first > earlier.last || f.last < earlier.first {
		return
	}
	if earlier.index == nil {
		earlier.index = make(map[uint64]struct{}, len(earlier.points))
		for _, p := range earlier.points {
			earlier.index[p] = struct{}{}
		}
	}
	for i, p := range f.points {
		if !conflicts[i] {
			_, conflicts[i] = earlier.index[p]
		}
	}
}

func (f *footprint) disagreesOnTypes(earlier *footprint) bool {
	for column, kinds := range f.columns {
		if other, ok := earlier.columns[column]; ok && bits.OnesCount16(kinds|other) > 1 {
			return true
		}
	}
	return false
}
