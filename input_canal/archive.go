package inputcanal

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/sluice/sluice/input_canal/binlog"
	"github.com/sluice/sluice/input_canal/schema"
	"github.com/sluice/sluice/internal/checkpoint"
)

// storedPlace is the checkpoint's position entry. Later releases must read it.
type storedPlace struct {
	Server string `json:"server,omitempty"`
	binlog.Position
	FileCreated uint32         `json:"file_created,omitempty"`
	GTIDs       *string        `json:"gtids,omitempty"`
	Seeking     bool           `json:"seeking,omitempty"`
	Time        uint32         `json:"time,omitempty"`
	Partial     partial        `json:"partial,omitzero"`
	Prepared    []preparedXA   `json:"prepared,omitempty"`
	Snapshot    *tableProgress `json:"snapshot,omitempty"`
	LastRequest int64          `json:"last_request,omitempty"`
	// Version is above that of every message sent so far.
	Version int64 `json:"version_ceiling,omitempty"`
	// Tables is the generation of the storedTables that belong to this position.
	Tables uint64 `json:"tables"`
}

// storedTables is what is large and seldom changes. Generations take turns in
// two entries, so the one that the stored position names is never overwritten.
type storedTables struct {
	Generation uint64          `json:"generation"`
	Catalog    *schema.Catalog `json:"catalog"`
	Followed   *patterns       `json:"followed,omitempty"`
	Waiting    *[]schema.Name  `json:"snapshots_waiting,omitempty"`
}

func tablesEntry(generation uint64) string { return fmt.Sprintf("tables-%d", generation%2) }

// record is a place in its stored form.
type record struct {
	place  storedPlace
	tables storedTables
}

func recordOf(p *place) *record {
	r := &record{
		place: storedPlace{
			Server: p.server, Position: p.position, FileCreated: p.file.Created, Seeking: p.seeking, Time: p.time,
			Partial: p.partial, Prepared: p.prepared, Snapshot: p.snapshots.current, LastRequest: p.snapshots.lastRequest,
		},
		tables: storedTables{Catalog: p.catalog, Followed: p.snapshots.followed, Waiting: p.snapshots.waiting},
	}
	if p.gtids != nil {
		r.place.GTIDs = new(p.gtids.String())
	}
	return r
}

func (r *record) toPlace() *place {
	s := &r.place
	p := &place{position: s.Position, time: s.Time, partial: s.Partial}
	p.adopt(&facts{
		server: s.Server, file: binlog.Format{File: s.File, Created: s.FileCreated}, seeking: s.Seeking, gtidBase: s.GTIDs,
		catalog: r.tables.Catalog, prepared: s.Prepared,
		snapshots: snapshots{current: s.Snapshot, waiting: r.tables.Waiting, followed: r.tables.Followed, lastRequest: s.LastRequest},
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
	entry := tablesEntry(stored.Tables)
	tables, err := checkpoint.Load[storedTables](ctx, a.store, entry, inputName)
	if err != nil {
		return nil, err
	}
	if tables == nil || tables.Generation != stored.Tables || tables.Catalog == nil {
		return nil, checkpoint.Damaged(a.store, entry, errors.New("it lacks the table definitions of the stored position"))
	}
	if stored.GTIDs != nil {
		if _, err := binlog.ParseGTIDs(*stored.GTIDs, tables.Catalog.Dialect().MariaDB); err != nil {
			return nil, checkpoint.Damaged(a.store, checkpoint.Position, err)
		}
	}
	a.last = &record{place: *stored, tables: *tables}
	return a.last.toPlace(), nil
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
	if a.last != nil {
		next.tables.Generation = a.last.tables.Generation
	}
	if a.last == nil || next.tables != a.last.tables {
		next.tables.Generation++
		if err := checkpoint.Save(ctx, a.store, tablesEntry(next.tables.Generation), inputName, next.tables); err != nil {
			return err
		}
	}
	next.place.Tables, next.place.Version = next.tables.Generation, max(next.place.Version, a.versionCeiling())
	if a.last != nil && reflect.DeepEqual(next.place, a.last.place) {
		return nil
	}
	return a.writePosition(ctx, next)
}

func (a *archive) writePosition(ctx context.Context, r *record) error {
	a.unsure = r
	if err := checkpoint.Save(ctx, a.store, checkpoint.Position, inputName, r.place); err != nil {
		return err
	}
	a.last, a.unsure = r, nil
	return nil
}
