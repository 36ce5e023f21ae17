package message

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/engine"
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
	return c.build(ctx, c.Body(i), c.Metadata(i))
}

// withBody is Message with another body. It shares none of c's memory.
func (c *Changes) withBody(ctx context.Context, i int, body []byte) *service.Message {
	meta := c.Metadata(i)
	meta.Key = strings.Clone(meta.Key)
	return c.build(ctx, body, meta)
}

func (c *Changes) build(ctx context.Context, body []byte, meta change.Metadata) *service.Message {
	metadata := map[string]any{change.MetaOp: meta.Op, change.MetaDatabase: meta.Database, change.MetaTable: meta.Table}
	if meta.Key != "" {
		metadata[change.MetaKey] = meta.Key
	}
	if meta.Version != 0 {
		metadata[change.MetaVersion] = meta.Version
	}
	if meta.Transaction != (change.TransactionID{}) {
		metadata[change.MetaTransaction] = c.transactionText(meta.Transaction)
	}
	if meta.EndsTransaction {
		metadata[change.MetaTransactionEnd] = true
	}
	if meta.RemovesRows {
		metadata[change.MetaRemovesRows] = true
	}
	return engine.NewMessage(ctx, body, metadata)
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
