package message

import (
	"context"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
)

// Changes makes messages of change events. A source embeds it in its Chunk, and adds Delivered.
type Changes struct {
	change.Batch
	// lastTransaction saves making the same text for each change of a transaction.
	lastTransaction atomic.Pointer[transactionMeta]
	// wentAsRuns is set by a batch in the form Runs, whose output keeps nothing. isLent is
	// set once a message has been built, which shares the text for as long as anyone likes.
	wentAsRuns, isLent atomic.Bool
}

type transactionMeta struct {
	id   change.TransactionID
	text any
}

// ChangeChunk is a Chunk that embeds Changes.
type ChangeChunk interface{ changes() *Changes }

var _ ChangeChunk = (*Changes)(nil)

func (c *Changes) changes() *Changes { return c }

// RecycleIfUnshared is for a source that has no more use for the changes, once all are delivered.
func (c *Changes) RecycleIfUnshared() {
	if c.wentAsRuns.Swap(false) && !c.isLent.Load() {
		c.Recycle()
	}
}

// Message implements Chunk.
func (c *Changes) Message(ctx context.Context, i int) *service.Message {
	if !c.isLent.Load() {
		c.isLent.Store(true)
	}
	msg, meta := service.NewMessage(c.Body(i)), c.Metadata(i)
	msg.MetaSetMut(change.MetaOp, meta.Op)
	msg.MetaSetMut(change.MetaDatabase, meta.Database)
	msg.MetaSetMut(change.MetaTable, meta.Table)
	if meta.Key != "" {
		msg.MetaSetMut(change.MetaKey, meta.Key)
	}
	if meta.Version != 0 {
		msg.MetaSetMut(change.MetaVersion, meta.Version)
	}
	if meta.Transaction != (change.TransactionID{}) {
		msg.MetaSetMut(change.MetaTransaction, c.transactionText(meta.Transaction))
	}
	if meta.EndsTransaction {
		msg.MetaSetMut(change.MetaTransactionEnd, true)
	}
	if meta.RemovesRows {
		msg.MetaSetMut(change.MetaRemovesRows, true)
	}
	return msg.WithContext(ctx)
}

func (c *Changes) transactionText(id change.TransactionID) any {
	last := c.lastTransaction.Load()
	if last == nil || last.id != id {
		last = &transactionMeta{id, id.String()}
		c.lastTransaction.Store(last)
	}
	return last.text
}

// ReadChange takes a message apart. One that is not a change is a reject.
func ReadChange(msg *service.Message) (change.Event, error) {
	if s := StampOf(msg); s != nil && s.changes != nil {
		return change.Read(BodyOf(msg), &s.changes.Batch, int(s.inChunk))
	}
	return change.Read(BodyOf(msg), nil, 0)
}

// ChangesIn is nil unless the chunk holds change events.
func ChangesIn(chunk Chunk) *change.Batch {
	if source, ok := chunk.(ChangeChunk); ok {
		return &source.changes().Batch
	}
	return nil
}
