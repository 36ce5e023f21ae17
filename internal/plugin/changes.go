package plugin

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
)

// Changes makes messages of change events. A source embeds it in its Chunk, and adds Delivered.
type Changes struct{ change.Batch }

// changeChunk is a Chunk that embeds Changes.
type changeChunk interface{ changes() *Changes }

func (c *Changes) changes() *Changes { return c }

// Message implements Chunk.
func (c *Changes) Message(ctx context.Context, i int) *service.Message {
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
		msg.MetaSetMut(change.MetaTransaction, meta.Transaction.String())
	}
	if meta.EndsTransaction {
		msg.MetaSetMut(change.MetaTransactionEnd, true)
	}
	if meta.RemovesRows {
		msg.MetaSetMut(change.MetaRemovesRows, true)
	}
	return msg.WithContext(ctx)
}

// BareMessage is Message with no metadata for a row.
func (c *Changes) BareMessage(ctx context.Context, i int) *service.Message {
	if !c.Op(i).IsRow() {
		return c.Message(ctx, i)
	}
	return service.NewMessage(c.Body(i)).WithContext(ctx)
}

// ReadChange takes a message apart. One that is not a change is a reject.
func ReadChange(msg *service.Message) (change.Event, error) {
	body, _ := msg.AsBytes() // it never fails
	chunk, index, _ := SourceOf(msg)
	if source, ok := chunk.(changeChunk); ok {
		return change.Read(body, &source.changes().Batch, index)
	}
	return change.Read(body, nil, 0)
}
