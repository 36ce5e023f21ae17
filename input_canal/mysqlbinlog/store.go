package mysqlbinlog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/schema"
)

// A checkpoint is the position's entry and a stack of layers, each at most half
// the size of the one beneath. A new layer takes in those that it has outgrown, so
// a change is written once for each doubling of the bulk, and the stack stays low.

// recentBytes is the largest layer that rides in the position's entry.
const recentBytes = 2 << 10

// storedPoint is the checkpoint's position entry. Later releases must read it.
type storedPoint struct {
	Server string `json:"server,omitempty"`
	binlog.Position
	FileCreated uint32         `json:"file_created,omitempty"`
	GTIDs       *string        `json:"gtids,omitempty"`
	Seeking     bool           `json:"seeking,omitempty"`
	Time        uint32         `json:"time,omitempty"`
	Partial     partial        `json:"partial,omitzero"`
	Snapshot    *tableProgress `json:"snapshot,omitempty"`
	LastRequest int64          `json:"last_request,omitempty"`
	// Version is above that of every message sent so far.
	Version int64 `json:"version_ceiling,omitempty"`
	// Layers has their generations, from the bottom up, and Recent is one more on top.
	Layers []uint64        `json:"layers"`
	Recent json.RawMessage `json:"recent,omitempty"`

	// These two are only read. They are from when there was one layer, and a
	// release of that time stops without Tables, where it would miss the others.
	Tables   uint64        `json:"tables,omitempty"`
	Prepared []*preparedXA `json:"prepared,omitempty"`
}

// FormatVersion is 2 since there are layers.
func (storedPoint) FormatVersion() int { return 2 }

var _ checkpoint.Versioned = storedPoint{}

// layerEntry has generations alternate between two entries at each depth, so one
// that the stored position names is never overwritten.
func layerEntry(depth int, generation uint64) string {
	return fmt.Sprintf("tables-%d", 2*uint64(depth)+generation%2)
}

// layer is one that is stored, with what it makes of those beneath.
type layer struct {
	generation uint64
	size       int
	result     bulk
}

// record is a point in its stored form.
type record struct {
	point  storedPoint
	bulk   bulk
	layers []layer
}

// recordOf keeps p's prepared transactions, so p must not move on.
func recordOf(p *resumePoint) *record {
	r := &record{
		point: storedPoint{
			Server: p.shared.server, Position: p.position, FileCreated: p.shared.file.Created, Seeking: p.shared.seeking, Time: p.time,
			Partial: p.partial, Snapshot: p.shared.snapshots.current, LastRequest: p.shared.snapshots.lastRequest,
		},
		bulk: bulk{catalog: p.shared.catalog, followed: p.shared.snapshots.followed, waiting: p.shared.snapshots.waiting, prepared: p.prepared},
	}
	if p.gtids != nil {
		r.point.GTIDs = new(p.gtids.String())
	}
	return r
}

func (r *record) toPoint() *resumePoint {
	s := &r.point
	p := &resumePoint{position: s.Position, time: s.Time, partial: s.Partial, prepared: maps.Clone(r.bulk.prepared)}
	p.adopt(&sharedState{
		server: s.Server, file: binlog.Format{File: s.File, Created: s.FileCreated}, seeking: s.Seeking, gtidBase: s.GTIDs,
		catalog:   r.bulk.catalog,
		snapshots: &snapshotQueue{current: s.Snapshot, waiting: r.bulk.waiting, followed: r.bulk.followed, lastRequest: s.LastRequest},
	})
	return p
}

// pointStore keeps one point in the entries of a checkpoint.
type pointStore struct {
	entries checkpoint.Store
	// last is what the store holds. After a write that failed, it may hold
	// unsure, which must therefore be written before anything newer.
	last, unsure *record
}

// load returns nil if nothing is stored.
func (ps *pointStore) load(ctx context.Context) (*resumePoint, error) {
	stored, err := checkpoint.Load[storedPoint](ctx, ps.entries, checkpoint.Position, inputName)
	if stored == nil {
		return nil, err
	}
	r, generations := &record{point: *stored}, stored.Layers
	if len(generations) == 0 {
		generations = []uint64{stored.Tables}
	}
	for _, generation := range generations {
		if err := ps.loadLayer(ctx, r, generation); err != nil {
			return nil, err
		}
	}
	recent := storedLayer{Prepared: stored.Prepared}
	if stored.Recent != nil {
		err = json.Unmarshal(stored.Recent, &recent)
	}
	if err == nil {
		r.bulk, err = r.bulk.with(&recent)
	}
	if err == nil && stored.GTIDs != nil {
		_, err = binlog.ParseGTIDs(*stored.GTIDs, r.bulk.catalog.Dialect().MariaDB)
	}
	if err != nil {
		return nil, checkpoint.Damaged(ps.entries, checkpoint.Position, err)
	}
	ps.last = r
	return r.toPoint(), nil
}

// loadLayer puts the next layer on r.
func (ps *pointStore) loadLayer(ctx context.Context, r *record, generation uint64) error {
	entry := layerEntry(len(r.layers), generation)
	text, err := checkpoint.Load[json.RawMessage](ctx, ps.entries, entry, inputName)
	if err != nil {
		return err
	}
	var stored storedLayer
	if text != nil {
		err = json.Unmarshal(*text, &stored)
	}
	if err == nil && (text == nil || stored.Generation != generation) {
		err = errors.New("it lacks the table definitions of the stored position")
	}
	if err == nil {
		r.bulk, err = r.bulk.with(&stored)
	}
	if err != nil {
		return checkpoint.Damaged(ps.entries, entry, err)
	}
	r.layers = append(r.layers, layer{generation, len(*text), r.bulk})
	return nil
}

func (ps *pointStore) versionCeiling() int64 {
	if ps == nil || ps.last == nil {
		return 0
	}
	return ps.last.point.Version
}

// save writes only what differs from the last time.
func (ps *pointStore) save(ctx context.Context, next *record) error {
	if ps.unsure != nil {
		if err := ps.writePosition(ctx, ps.unsure); err != nil {
			return err
		}
	}
	if err := ps.saveBulk(ctx, next); err != nil {
		return err
	}
	for _, l := range next.layers {
		next.point.Layers = append(next.point.Layers, l.generation)
	}
	next.point.Version = max(next.point.Version, ps.versionCeiling())
	if ps.last != nil && reflect.DeepEqual(next.point, ps.last.point) {
		return nil
	}
	return ps.writePosition(ctx, next)
}

// saveBulk gives next its layers, of which it writes at most one.
func (ps *pointStore) saveBulk(ctx context.Context, next *record) error {
	var old []layer
	if ps.last != nil {
		old = ps.last.layers
		if ps.last.point.Layers != nil && next.bulk.equal(&ps.last.bulk) {
			next.layers, next.point.Recent = old, ps.last.point.Recent
			return nil
		}
	}
	for depth := len(old); ; depth-- {
		var beneath layer
		if depth > 0 {
			beneath = old[depth-1]
		}
		changes := next.bulk.since(&beneath.result)
		text, err := changes.encode()
		if err != nil {
			return err
		}
		next.layers = slices.Clip(old[:depth])
		switch {
		case depth > 0 && text.Size() <= recentBytes:
			if text.Size() > len("{}") {
				next.point.Recent = slices.Concat(text...)
			}
			return nil
		case depth == 0 || 2*text.Size() <= beneath.size:
			generation := nextGeneration(old, depth)
			next.layers = append(next.layers, layer{generation, text.Size(), next.bulk})
			text = text.With("generation", jsonwrite.Pieces{strconv.AppendUint(nil, generation, 10)})
			return checkpoint.SaveJSON[storedLayer](ctx, ps.entries, layerEntry(depth, generation), inputName, text...)
		}
	}
}

// nextGeneration is above all of old's, and takes the free entry at its depth.
func nextGeneration(old []layer, depth int) uint64 {
	if len(old) == 0 {
		return 1
	}
	generation := old[len(old)-1].generation + 1
	if depth < len(old) && generation%2 == old[depth].generation%2 {
		generation++
	}
	return generation
}

func (ps *pointStore) writePosition(ctx context.Context, r *record) error {
	ps.unsure = r
	if err := checkpoint.Save(ctx, ps.entries, checkpoint.Position, inputName, r.point); err != nil {
		return err
	}
	ps.last, ps.unsure = r, nil
	return nil
}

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

// encode is json.Marshal, with fewer copies of a whole catalog.
func (l storedLayer) encode() (jsonwrite.Pieces, error) {
	catalog := l.Catalog
	l.Catalog = nil
	text, err := json.Marshal(l)
	if catalog == nil || err != nil {
		return jsonwrite.Pieces{text}, err
	}
	tables, err := catalog.Encode()
	return jsonwrite.Pieces{text}.With("catalog", tables), err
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
