package sqlwriter

import (
	"slices"
	"sort"
	"sync"
)

// heldEntries await a commit, in the order of their numbers. They are in one array that is
// used again and again, since they would otherwise be most of the collector's work.
type heldEntries struct {
	mu   sync.Mutex // guards list
	list []entry
}

// indexOf is where the entries from a number on begin.
func indexOf(entries []entry, number int64) int {
	return sort.Search(len(entries), func(i int) bool { return entries[i].number >= number })
}

// add copies a batch. Batches may come in any order, but always after those that a commit has been given.
func (h *heldEntries) add(batch []entry) {
	if len(batch) == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.list = slices.Insert(h.list, indexOf(h.list, batch[0].number+1), batch...)
}

// below is good until dropBelow.
func (h *heldEntries) below(end int64) []entry {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clip(h.list[:indexOf(h.list, end)])
}

func (h *heldEntries) hasBelow(end int64) bool { return len(h.below(end)) > 0 }

func (h *heldEntries) dropBelow(end int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.list = slices.Delete(h.list, 0, indexOf(h.list, end))
}

func (h *heldEntries) dropFrom(first int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.list = slices.Delete(h.list, indexOf(h.list, first), len(h.list))
}
