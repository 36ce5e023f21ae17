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

	// points has one for each line.
	points      []spot
	first, last int64
	// isLate tells for each line whether it must wait for earlier batches. It is nil if none must.
	isLate []bool
	// index has isLate by the hash of each point from indexedTo back in time. Most batches
	// are apart in time, and need little of it or none.
	index     map[uint64]bool
	indexedTo int64

	// columns has a bit for each type that a key of a measurement was given.
	columns map[uint64]uint16
	// layouts are the lists of keys and types that columns has already.
	layouts map[uint64]bool
}

// spot is the series and time of a point.
type spot struct {
	hash uint64
	at   int64
}

func newFootprint(c *clock, points int) *footprint {
	return &footprint{
		seed: c.seed, tick: c.tick, points: make([]spot, 0, points), first: math.MaxInt64, last: math.MinInt64,
		columns: map[uint64]uint16{}, layouts: map[uint64]bool{},
	}
}

func (f *footprint) add(p *point.Point, series []byte, at int64) {
	at /= f.tick
	f.points = append(f.points, spot{maphash.Bytes(f.seed, series) ^ uint64(at)*mixer, at})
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

// markConflicts sets isLate for the lines that must wait for an earlier batch. It reports
// whether any must wait for that batch's early lines.
func (f *footprint) markConflicts(earlier *footprint) (awaitsEarly bool) {
	awaitsEarly = f.markShared(earlier)
	disagrees := f.disagreesOnTypes(earlier)
	// Where a batch disagrees with itself, its own lines must not overtake each other.
	if disagrees || f.isLate != nil && f.disagreesOnTypes(f) {
		f.isLate = slices.Repeat([]bool{true}, len(f.points))
	}
	return awaitsEarly || disagrees
}

func (f *footprint) markShared(earlier *footprint) (sharesEarly bool) {
	if f.first > earlier.last || f.last < earlier.first {
		return false
	}
	for i, p := range f.points {
		if p.at > earlier.last {
			continue
		}
		if isLate, isShared := earlier.find(p); isShared {
			if f.isLate == nil {
				f.isLate = make([]bool, len(f.points))
			}
			f.isLate[i], sharesEarly = true, sharesEarly || !isLate
		}
	}
	return sharesEarly
}

// find builds the index for the first time that is asked for, and whole if that was too little.
func (f *footprint) find(wanted spot) (isLate, isFound bool) {
	if f.index == nil || wanted.at > f.indexedTo {
		f.indexedTo = f.last
		if f.index == nil {
			f.index, f.indexedTo = map[uint64]bool{}, wanted.at
		}
		for i, p := range f.points {
			if p.at <= f.indexedTo {
				f.index[p.hash] = f.isLate != nil && f.isLate[i]
			}
		}
	}
	isLate, isFound = f.index[wanted.hash]
	return isLate, isFound
}

func (f *footprint) disagreesOnTypes(earlier *footprint) bool {
	for column, kinds := range f.columns {
		if other, ok := earlier.columns[column]; ok && bits.OnesCount16(kinds|other) > 1 {
			return true
		}
	}
	return false
}
