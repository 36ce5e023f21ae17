package mysqlbinlog

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/mysql/schema"
)

// bulk is the part of a point that can be large. It is stored as layers, each of
// which says how it differs from those beneath.
type bulk struct {
	catalog  *schema.Catalog
	followed *patterns
	waiting  []schema.Name
	prepared preparedSet
}

func (b *bulk) equal(other *bulk) bool {
	return b.catalog == other.catalog && b.followed == other.followed && slices.Equal(b.waiting, other.waiting) && maps.Equal(b.prepared, other.prepared)
}

// storedLayer turns one bulk into another. Later releases must read it.
type storedLayer struct {
	// Generation is 0 for a layer that is part of the position's entry.
	Generation uint64 `json:"generation,omitempty"`
	// Catalog replaces the catalog, and Tables changes it.
	Catalog  *schema.Catalog `json:"catalog,omitempty"`
	Tables   *schema.Changes `json:"table_changes,omitempty"`
	Followed *patterns       `json:"followed,omitempty"`
	// Taken tables leave the head of the queue of snapshots, and Waiting join its end.
	Taken    int           `json:"snapshots_taken,omitempty"`
	Waiting  []schema.Name `json:"snapshots_waiting,omitempty"`
	Settled  []string      `json:"settled,omitempty"`
	Prepared []*preparedXA `json:"prepared,omitempty"`
}

// since gives the same layer for the same two bulks.
func (b *bulk) since(old *bulk) (layer storedLayer) {
	if old.catalog == nil || !b.catalog.IsComparable(old.catalog) {
		layer.Catalog = b.catalog
	} else {
		layer.Tables = b.catalog.Since(old.catalog)
	}
	if b.followed != old.followed {
		layer.Followed = b.followed
	}
	layer.Taken = countTaken(old.waiting, b.waiting)
	layer.Waiting = b.waiting[len(old.waiting)-layer.Taken:]
	for xid := range old.prepared {
		if b.prepared[xid] == nil {
			layer.Settled = append(layer.Settled, xid)
		}
	}
	for xid, xa := range b.prepared {
		if old.prepared[xid] != xa {
			layer.Prepared = append(layer.Prepared, xa)
		}
	}
	slices.Sort(layer.Settled)
	slices.SortFunc(layer.Prepared, func(a, b *preparedXA) int { return strings.Compare(a.XID, b.XID) })
	return layer
}

// countTaken is how much of old's head must go for the rest to be the head of queue.
func countTaken(old, queue []schema.Name) int {
	if len(queue) > 0 {
		if i := slices.Index(old, queue[0]); i >= 0 && len(old)-i <= len(queue) && slices.Equal(old[i:], queue[:len(old)-i]) {
			return i
		}
	}
	return len(old)
}

// with returns what a layer makes of b.
func (b bulk) with(layer *storedLayer) (_ bulk, err error) {
	b.catalog, b.followed = cmp.Or(layer.Catalog, b.catalog), cmp.Or(layer.Followed, b.followed)
	if b.catalog == nil || layer.Taken < 0 || layer.Taken > len(b.waiting) || slices.Contains(layer.Prepared, nil) {
		return b, errors.New("it does not fit the entries before it")
	}
	b.waiting, b.prepared = slices.Concat(b.waiting[layer.Taken:], layer.Waiting), maps.Clone(b.prepared)
	for _, xid := range layer.Settled {
		b.prepared.apply(xaChange{xid: xid})
	}
	for _, xa := range layer.Prepared {
		b.prepared.apply(xaChange{xa.XID, xa})
	}
	if layer.Tables != nil {
		b.catalog, err = b.catalog.Changed(layer.Tables)
	}
	return b, err
}
