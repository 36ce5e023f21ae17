package sluice

import (
	"context"
	"strconv"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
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
	register(name, function{call: func(ctx context.Context, one service.MessageBatch) error {
		c, err := readChange(one[0])
		if err != nil {
			return err
		}
		return handler(ctx, c)
	}})
}

// RegisterBatchHandler is [RegisterChangeHandler] for as many changes at once as
// the rule's `level` gives. After a [Skip] or a [Reject] of several, it is called
// again with fewer, until the changes at fault are found.
func RegisterBatchHandler(name string, handler func(context.Context, []Change) error) {
	register(name, function{takesBatch: true, call: func(ctx context.Context, batch service.MessageBatch) (err error) {
		changes := make([]Change, len(batch))
		for i, msg := range batch {
			changes[i], err = readChange(msg)
			if err != nil {
				return message.Blame(msg, err)
			}
		}
		return handler(ctx, changes)
	}})
}

func readChange(msg *service.Message) (Change, error) {
	e, err := message.ReadChange(msg)
	if err != nil {
		return Change{}, err
	}
	c := Change{
		Op: Op(e.Op.String()), Database: e.Database, Schema: e.Schema, Table: e.Table,
		Key: Object(e.Key), OldKey: Object(e.OldKey), Before: Object(e.Before), After: Object(e.After),
		Partial: e.Partial, SQL: e.SQL, Time: time.UnixMilli(e.TimeMS).UTC(), Position: e.Position(),
	}
	c.Rule, _ = msg.MetaGet(eventfilter.MetaRule)
	if version, ok := msg.MetaGet(change.MetaVersion); ok {
		c.Version, _ = strconv.ParseInt(version, 10, 64) // a header of that name may hold anything
	}
	return c, nil
}
