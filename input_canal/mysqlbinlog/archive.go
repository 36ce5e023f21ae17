package mysqlbinlog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/mysql/binlog"
)

// A checkpoint is the position's entry and a stack of layers, each at most half
// the size of the one beneath. A new layer takes in those that it has outgrown, so
// a change is written once for each doubling of the bulk, and the stack stays low.

// recentBytes is the largest layer that rides in the position's entry.
const recentBytes = 2 << 10

// storedPlace is the checkpoint's position entry. Later releases must read it.
type storedPlace struct {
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
func (storedPlace) FormatVersion() int { return 2 }

var _ checkpoint.Versioned = storedPlace{}

// layerEntry has generations take turns in two entries at each depth, so one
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

// record is a place in its stored form.
type record struct {
	place  storedPlace
	bulk   bulk
	layers []layer
}

// recordOf keeps p's prepared transactions, so p must not move on.
func recordOf(p *place) *record {
	r := &record{
		place: storedPlace{
			Server: p.server, Position: p.position, FileCreated: p.file.Created, Seeking: p.seeking, Time: p.time,
			Partial: p.partial, Snapshot: p.snapshots.current, LastRequest: p.snapshots.lastRequest,
		},
		bulk: bulk{catalog: p.catalog, followed: p.snapshots.followed, waiting: p.snapshots.waiting, prepared: p.prepared},
	}
	if p.gtids != nil {
		r.place.GTIDs = new(p.gtids.String())
	}
	return r
}

func (r *record) toPlace() *place {
	s := &r.place
	p := &place{position: s.Position, time: s.Time, partial: s.Partial, prepared: maps.Clone(r.bulk.prepared)}
	p.adopt(&facts{
		server: s.Server, file: binlog.Format{File: s.File, Created: s.FileCreated}, seeking: s.Seeking, gtidBase: s.GTIDs,
		catalog:   r.bulk.catalog,
		snapshots: snapshots{current: s.Snapshot, waiting: r.bulk.waiting, followed: r.bulk.followed, lastRequest: s.LastRequest},
	})
	return p
}

// archive keeps one place in a checkpoint store.
type archive struct {
	store checkpoint.Store
	// last is what the store holds. After a write that failed, it may hold
	// unsure, which must therefore be written before anything newer.
	last, unsure *record
}

// load returns nil if nothing is stored.
func (a *archive) load(ctx context.Context) (*place, error) {
	stored, err := checkpoint.Load[storedPlace](ctx, a.store, checkpoint.Position, inputName)
	if stored == nil {
		return nil, err
	}
	r, generations := &record{place: *stored}, stored.Layers
	if len(generations) == 0 {
		generations = []uint64{stored.Tables}
	}
	for _, generation := range generations {
		if err := a.loadLayer(ctx, r, generation); err != nil {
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
		return nil, checkpoint.Damaged(a.store, checkpoint.Position, err)
	}
	a.last = r
	return r.toPlace(), nil
}

// loadLayer puts the next layer on r.
func (a *archive) loadLayer(ctx context.Context, r *record, generation uint64) error {
	entry := layerEntry(len(r.layers), generation)
	text, err := checkpoint.Load[json.RawMessage](ctx, a.store, entry, inputName)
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
		return checkpoint.Damaged(a.store, entry, err)
	}
	r.layers = append(r.layers, layer{generation, len(*text), r.bulk})
	return nil
}

func (a *archive) versionCeiling() int64 {
	if a.last == nil {
		return 0
	}
	return a.last.place.Version
}

// save writes only what differs from the last time.
func (a *archive) save(ctx context.Context, next *record) error {
	if a.unsure != nil {
		if err := a.writePosition(ctx, a.unsure); err != nil {
			return err
		}
	}
	if err := a.saveBulk(ctx, next); err != nil {
		return err
	}
	for _, l := range next.layers {
		next.place.Layers = append(next.place.Layers, l.generation)
	}
	next.place.Version = max(next.place.Version, a.versionCeiling())
	if a.last != nil && reflect.DeepEqual(next.place, a.last.place) {
		return nil
	}
	return a.writePosition(ctx, next)
}

// saveBulk gives next its layers, of which it writes at most one.
func (a *archive) saveBulk(ctx context.Context, next *record) error {
	var old []layer
	if a.last != nil {
		if old = a.last.layers; a.last.place.Layers != nil && next.bulk.equal(&a.last.bulk) {
			next.layers, next.place.Recent = old, a.last.place.Recent
			return nil
		}
	}
	for depth := len(old); ; depth-- {
		var beneath layer
		if depth > 0 {
			beneath = old[depth-1]
		}
		changes, err := next.bulk.since(&beneath.result)
		if err != nil {
			return err
		}
		text, err := json.Marshal(changes)
		if err != nil {
			return err
		}
		switch next.layers = slices.Clip(old[:depth]); {
		case depth > 0 && len(text) <= recentBytes:
			if !bytes.Equal(text, []byte("{}")) {
				next.place.Recent = text
			}
			return nil
		case depth == 0 || 2*len(text) <= beneath.size:
			changes.Generation = nextGeneration(old, depth)
			next.layers = append(next.layers, layer{changes.Generation, len(text), next.bulk})
			return checkpoint.Save(ctx, a.store, layerEntry(depth, changes.Generation), inputName, changes)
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

func (a *archive) writePosition(ctx context.Context, r *record) error {
	a.unsure = r
	if err := checkpoint.Save(ctx, a.store, checkpoint.Position, inputName, r.place); err != nil {
		return err
	}
	a.last, a.unsure = r, nil
	return nil
}
