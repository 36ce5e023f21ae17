package sqlwriter

import (
	"slices"
	"sort"
	"sync"
)

// spareEntries has arrays of *[]entry to use again, since they would otherwise be most of the collector's work.
var spareEntries = sync.Pool{New: func() any { return new([]entry) }}

// heldEntries await a commit, in the order of their numbers.
type heldEntries struct {
	mu      sync.Mutex // guards batches
	batches []heldBatch
}

// heldBatch has at least one entry.
type heldBatch struct {
	entries []entry
	// array is from spareEntries, and has all that the batch ever held.
	array *[]entry
}

func (b heldBatch) release() {
	clear(*b.array)
	*b.array = (*b.array)[:0]
	spareEntries.Put(b.array)
}

// indexOf is where the entries from a number on begin.
func indexOf(entries []entry, number int64) int {
	return sort.Search(len(entries), func(i int) bool { return entries[i].number >= number })
}

// add takes an array of spareEntries over. Batches may come in any order, but always after those that a commit has been given.
func (h *heldEntries) add(array *[]entry) {
	batch := heldBatch{*array, array}
	if len(batch.entries) == 0 {
		batch.release()
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	place := sort.Search(len(h.batches), func(i int) bool { return h.batches[i].entries[0].number > batch.entries[0].number })
	h.batches = slices.Insert(h.batches, place, batch)
}

// appendRange appends the entries with numbers from first up to end.
func (h *heldEntries) appendRange(dst []entry, first, end int64) []entry {
	h.mu.Lock()
	defer h.mu.Unlock()
	var parts [][]entry
	count := 0
	for _, b := range h.batches {
		if b.entries[0].number < end && b.entries[len(b.entries)-1].number >= first {
			part := b.entries[indexOf(b.entries, first):indexOf(b.entries, end)]
			parts, count = append(parts, part), count+len(part)
		}
	}
	dst = slices.Grow(dst, count)
	for _, part := range parts {
		dst = append(dst, part...)
	}
	return dst
}

func (h *heldEntries) hasBelow(end int64) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.batches) > 0 && h.batches[0].entries[0].number < end
}

func (h *heldEntries) dropBelow(end int64) {
	h.keep(func(entries []entry) []entry { return entries[indexOf(entries, end):] })
}

func (h *heldEntries) dropFrom(first int64) {
	h.keep(func(entries []entry) []entry { return entries[:indexOf(entries, first)] })
}

// keep leaves a part of each batch.
func (h *heldEntries) keep(part func([]entry) []entry) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range h.batches {
		b := &h.batches[i]
		b.entries = part(b.entries)
		if len(b.entries) == 0 {
			b.release()
		}
	}
	h.batches = slices.DeleteFunc(h.batches, func(b heldBatch) bool { return len(b.entries) == 0 })
}
