// Package rowsink turns change events into the puts and deletes that keep a
// keyed copy of a table in step, for any store.
package rowsink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/mapper"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
)

// Location is where a row is kept: the value of each of Layout.Names.
type Location [3]string

// Layout says how a store keeps rows.
type Layout struct {
	// Names address a row, such as index, id and routing. All but the first may be nil.
	Names [len(Location{})]*Name
	// Mapping, if set, makes the stored value from the row.
	Mapping *mapper.Mapper
	// Escape makes text match only itself in a pattern for Store.Clear.
	Escape func(string) string
	// Disposable is set when deleting too much does no harm.
	Disposable bool
	// Patches reports whether the store can take a Patch for this change. It is nil
	// for a cache, from which a row with columns left out is deleted.
	Patches func(message.Item) bool
	// OnlyDeletes is set for a store that keeps no values, so that every row is a Delete.
	OnlyDeletes bool
}

// Action is what a Write does.
type Action uint8

const (
	// Put replaces what is there.
	Put Action = iota
	// Delete removes it.
	Delete
	// Patch has only some of the row's columns, and the location holds the others.
	Patch
)

// Write is one step.
type Write struct {
	Change   message.Item
	Location Location
	Action   Action
	// Value is the row as JSON, or the result of the mapping.
	Value string
}

// Store is what a Sink writes to. It classifies its failures.
type Store interface {
	// Apply does the writes in order, and in their turn among the lane's batches. With
	// the zero Turn, no other batch of the lane is being written. After a success it
	// keeps nothing of the writes, whose memory is used again.
	Apply(ctx context.Context, turn plugin.Turn, writes []Write) error
	// Clear deletes the rows whose first name matches pattern, in which * is any
	// text. statement is the change that removed them.
	Clear(ctx context.Context, pattern string, statement *service.Message) error
}

// Sink writes batches of changes to a Store. It is safe for concurrent use.
type Sink struct {
	layout     Layout
	store      Store
	onTruncate string
	onPartial  string
	shadows    *Shadows
	canMove    bool
	// isInOrder is set if the Bloblang must see one row after another, as a counter or a clock must.
	isInOrder bool

	log    *service.Logger
	skips  *service.MetricCounter
	warned sync.Map  // the warnings about partial rows
	spare  sync.Pool // of *[]Write
}

// plan collects the writes of a batch.
type plan struct {
	Evaluator
	writes []Write
	// skipped holds a reason for each skip, to count once the batch is written.
	skipped []string
}

// ReadsRuns is plugin.RunReader's.
func (*Sink) ReadsRuns() {}

// MapsRows reports whether a write holds a value of its own, and does not point into its change.
func (s *Sink) MapsRows() bool { return s.layout.Mapping != nil }

// Write is plugin.Output's.
func (s *Sink) Write(ctx context.Context, batch service.MessageBatch) error {
	if s.isInOrder {
		if err := plugin.TurnOf(ctx).Await(ctx); err != nil {
			return err
		}
	}
	count := message.Count(batch)
	spare, _ := s.spare.Get().(*[]Write)
	if spare == nil || cap(*spare) < count {
		spare = new(make([]Write, 0, count+count/8))
	}
	p := plan{writes: *spare, Evaluator: Evaluator{Count: count}}
	p.names.Grow(24 * count)
	if err := s.write(ctx, &p, batch); err != nil {
		message.Retain(batch) // a request that was given up may still read it
		return err
	}
	clear((*spare)[:cap(*spare)])
	s.spare.Put(spare)
	return nil
}

func (s *Sink) write(ctx context.Context, p *plan, batch service.MessageBatch) (err error) {
	var e change.Event // one for all messages, since it escapes to the heap
	table, isShadow := "", false
	for _, item := range message.Items(batch) {
		if len(item.Body()) == 0 && kafkaclient.IsTombstone(item.Message()) { // it only repeats the delete before it
			p.skipped = append(p.skipped, "tombstone")
			continue
		}
		e, err = item.ReadChange()
		if e.Table != table {
			table, isShadow = e.Table, s.shadows.Has(e.Table)
		}
		switch {
		case err != nil:
		case isShadow:
			p.skipped = append(p.skipped, "shadow_table")
		case !e.Op.IsRow():
			if err := s.statement(ctx, p, batch[0], item.Message(), &e); err != nil {
				return err
			}
		default:
			err = s.planRow(p, item, &e)
			if err != nil && errors.Is(err, errLeftOut) {
				err = s.leftOut(p, &e, err)
			}
		}
		if err != nil {
			return message.Blame(item.Message(), err)
		}
	}
	return s.flush(ctx, plugin.TurnOf(ctx), p)
}

func (s *Sink) flush(ctx context.Context, turn plugin.Turn, p *plan) error {
	if len(p.writes) > 0 {
		if err := s.store.Apply(ctx, turn, p.writes); err != nil {
			return err
		}
	}
	for _, reason := range p.skipped {
		s.skips.Incr(1, reason)
	}
	p.writes, p.skipped = p.writes[:0], nil
	return nil
}

func (s *Sink) locate(p *plan, i image) (location Location, err error) {
	for n, name := range s.layout.Names {
		if name != nil && err == nil {
			location[n], err = name.render(&p.names, i)
		}
	}
	return location, err
}

func (s *Sink) planRow(p *plan, item message.Item, e *change.Event) (err error) {
	if e.Op == change.Delete {
		location, err := s.locate(p, image{item, e, e.Before, &p.scratch})
		if err == nil {
			p.writes = append(p.writes, Write{Change: item, Location: location, Action: Delete})
		}
		return err
	}
	if e.After == "" {
		return failure.Rejectf("the %s of a row of %s has no `after`", e.Op, tableOf(e)).
			WithFix("keep `after` in the event, as an object")
	}
	write := Write{Change: item, Value: e.After}
	write.Location, err = s.locate(p, image{item, e, KnownAfter(e), &p.scratch})
	if err != nil {
		return err
	}
	moved, unlocated := e.OldKey != "", error(nil)
	if s.canMove && e.Op == change.Update {
		switch old, err := s.locate(p, image{item, e, e.Before, &p.scratch}); {
		case errors.Is(err, errLeftOut):
			unlocated = fmt.Errorf("its old copy cannot be found: %w", err)
		case err == nil && old != write.Location: // a row that had no location has no copy
			moved, p.writes = true, append(p.writes, Write{Change: item, Location: old, Action: Delete})
		}
	}
	switch {
	case s.layout.OnlyDeletes:
		write.Action = Delete
	case lacksColumns(e):
		return cmp.Or(unlocated, s.planPartial(p, write, e, moved || unlocated != nil))
	case s.layout.Mapping != nil:
		var isDeleted bool
		write.Value, isDeleted, err = p.Map(s.layout.Mapping, item, e, e.After)
		if isDeleted {
			write.Action = Delete
		}
	}
	p.writes = append(p.writes, write)
	return cmp.Or(err, unlocated)
}

const (
	fieldOnTruncate   = "on_truncate"
	fieldOnPartial    = "on_partial_row"
	fieldShadowTables = "shadow_tables"

	choiceStop   = "stop"
	choiceIgnore = "ignore"
	choiceClear  = "clear"
)

var (
	truncateChoices = []string{choiceStop, choiceIgnore, choiceClear}
	partialChoices  = []string{choiceStop, choiceIgnore}
)

// Fields are the settings that New reads. clears says what `clear` deletes.
func Fields(clears string) []*service.ConfigField {
	return []*service.ConfigField{
		fields.NewEnum(fieldOnTruncate, truncateChoices...).
			Description("What to do when rows leave a table with no change for each: TRUNCATE, DROP, RENAME or a dropped partition. " +
				"`stop` ends the pipeline there. `ignore` goes on and keeps the rows. `clear` " + clears).
			Default(choiceStop),
		fields.NewEnum(fieldOnPartial, partialChoices...).
			Description("What to do with a change that cannot be written because the source left columns out of it, as with `binlog_row_image=MINIMAL`. " +
				"`stop` ends the pipeline there, whatever `on_reject` says. `ignore` passes over it, and the copy then differs from its table.").
			Default(choiceStop).Advanced(),
		ShadowField(),
	}
}

// New reads Fields. Its faults are in f.
func New(f fields.Reader, res *service.Resources, layout Layout, store Store) *Sink {
	s := &Sink{
		layout: layout, store: store, onTruncate: f.Enum(fieldOnTruncate, truncateChoices...), onPartial: f.Enum(fieldOnPartial, partialChoices...),
		shadows: ReadShadows(f, res), log: res.Logger(), skips: plugin.NewSkipCounter(res),
	}
	s.isInOrder = DependsOnOrder(layout.Mapping, layout.Names[:]...)
	s.canMove = slices.ContainsFunc(layout.Names[:], (*Name).CanMove)
	if first := layout.Names[0]; s.onTruncate == choiceClear && first != nil && !first.hasPrefix() {
		f.Check(fieldOnTruncate, fmt.Errorf("clear would delete everything on the server, since %s starts with a value of the row: give it a prefix", first.field))
	}
	return s
}
