package sluice

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/message"
	eventfilter "github.com/sluice/sluice/processor_eventfilter"
)

// Op is the kind of a change.
type Op string

// The kinds of change.
const (
	Insert   Op = "insert"
	Update   Op = "update"
	Delete   Op = "delete"
	Snapshot Op = "snapshot"
	Truncate Op = "truncate"
	DDL      Op = "ddl"
)

// Change is a change event, as a rule passed it on.
type Change struct {
	Op                      Op
	Database, Schema, Table string
	// Key is empty for a table with none. OldKey is set on the insert that an
	// update of the key gives.
	Key, OldKey Object
	// Before and After are the row. A DECIMAL is a string in them, which decodes
	// into a string or a [encoding/json.Number].
	Before, After Object
	// Partial is set if the source left columns out.
	Partial bool
	// SQL is the statement of a Truncate or DDL.
	SQL      string
	Time     time.Time
	Position string
	// Version rises for each key, and is 0 if the source has no versions.
	Version int64
	Rule    string
}

// RegisterChangeHandler makes a processor for a rule's `processors`. It is called
// for each change, in order. A change can come again after a retry or a restart.
func RegisterChangeHandler(name string, handler func(context.Context, Change) error) {
	register(name, function{call: func(ctx context.Context, one []*copied) error {
		var c Change
		if err := c.read(one[0]); err != nil {
			return err
		}
		return handler(ctx, c)
	}})
}

// RegisterBatchHandler is [RegisterChangeHandler] for as many changes at once as
// the rule's `level` gives. After a [Skip] or a [Reject] of several, it is called
// again with fewer, until the changes at fault are found.
func RegisterBatchHandler(name string, handler func(context.Context, []Change) error) {
	register(name, function{takesBatch: true, call: func(ctx context.Context, batch []*copied) error {
		changes := make([]Change, len(batch))
		for i, item := range batch {
			if err := changes[i].read(item); err != nil {
				return message.Blame(item.Message(), err)
			}
		}
		return handler(ctx, changes)
	}})
}

func (c *Change) read(item *copied) error {
	e, err := item.ReadChange()
	if err != nil {
		return err
	}
	c.Op, c.Database, c.Schema, c.Table = Op(e.Op.String()), e.Database, e.Schema, e.Table
	c.Key, c.OldKey, c.Before, c.After = Object(e.Key), Object(e.OldKey), Object(e.Before), Object(e.After)
	c.Partial, c.SQL, c.Time, c.Position = e.Partial, e.SQL, time.UnixMilli(e.TimeMS).UTC(), e.Position()
	c.Version, c.Rule = item.Version(), item.Extra(eventfilter.MetaRule)
	return nil
}
