package plugin

import (
	"context"
	"fmt"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/safety"
	"github.com/sluice/sluice/internal/tablefilter"
)

// Runs are stretches of a source's chunks, in order.
type Runs = []lane.Run[message.Chunk]

// Resumer is a Source whose position an output can keep, which makes delivery to that
// output exactly once. Its chunks of changes are Transactional.
type Resumer interface {
	// KeepIn comes before Run. It is given nil if the stream has no such output.
	KeepIn(*checkpoint.Kept)
	// StoreAfter writes the position that the source will have once the runs are delivered.
	StoreAfter(ctx context.Context, runs Runs, store checkpoint.Store) error
	// Rereads reports whether the source can go back to the start of any transaction. If
	// so, it is asked only for positions between transactions.
	Rereads() bool
}

// Transactional is a chunk that knows where its source's transactions end.
type Transactional interface {
	// EndsInTransaction reports whether one is still open after all of the chunk.
	EndsInTransaction() bool
}

// keeperKey finds a Keeper among the values that a process's components share.
type keeperKey struct{ stream, path, label string }

func keyOfKeeper(res *service.Resources, c engine.Component) keeperKey {
	if c.IsInResource() {
		return keeperKey{path: c.Path, label: c.Label}
	}
	return keeperKey{engine.StreamName(res), c.Path, c.Label}
}

func offerKeeper(res *service.Resources, built Output) {
	if keeper, ok := built.(checkpoint.Keeper); ok {
		res.SetGeneric(keyOfKeeper(res, engine.Component{Path: engine.Path(res), Label: res.Label()}), keeper)
	}
}

// keptFor is nil unless one output of the plan keeps the position of this input.
func keptFor(res *service.Resources, plan *safety.Plan, input engine.Component) *checkpoint.Kept {
	output, found := plan.Keeper()
	if !found {
		return nil
	}
	for _, c := range plan.Components {
		if c.Kind == engine.Output && c.IsResource() {
			_ = engine.BuildResource(context.Background(), res, engine.ResourceID{Kind: c.Kind, Label: c.Label}) // a write reports the failure
		}
	}
	offered, _ := res.GetGeneric(keyOfKeeper(res, output))
	keeper, ok := offered.(checkpoint.Keeper)
	if !ok {
		return nil
	}
	owner := checkpoint.KeptOwner{Input: input.Name, Reader: readerOf(input), Tables: tablesOf(input)}
	if len(plan.Sources) > 1 {
		var readers []string
		for _, sibling := range plan.Sources {
			readers = append(readers, readerOf(sibling))
		}
		owner.Sibling, owner.Stream = slices.Index(readers, owner.Reader), checkpoint.Digest(readers...)
	}
	patterns := func(field string) []tablefilter.Pattern {
		list, _ := input.Config[field].([]any)
		var texts []string
		for _, text := range list {
			texts = append(texts, fmt.Sprint(text))
		}
		compiled, _ := tablefilter.Compile(texts) // the input has accepted them
		return compiled
	}
	return checkpoint.NewKept(keeper, owner, tablefilter.Filter{Include: patterns("tables"), Exclude: patterns("exclude_tables")})
}

// readerOf is stored, so its result for a config must never change.
func readerOf(input engine.Component) string {
	parts := []string{addressOf(input)}
	for _, field := range []string{"files", "tables", "exclude_tables", "destination", "topic", "sid"} {
		if value, given := input.Config[field]; given {
			parts = append(parts, fmt.Sprint(field, "=", value))
		}
	}
	return checkpoint.Digest(parts...)
}

// TakesAllUnchanged reports whether the output that was built with res is sure to get every message as its input made it.
func TakesAllUnchanged(res *service.Resources) bool {
	stream := gate.StreamOf(res)
	return stream != nil && stream.Plan().LeadsStraightTo(engine.Path(res))
}

// LedgerOf takes the context that a Keeper's Write was given. Unless it is nil, Write
// only holds the batch, for a commit of this ledger.
func LedgerOf(ctx context.Context, keeper checkpoint.Keeper) checkpoint.Ledger {
	if ticket := TurnOf(ctx).ticket; ticket != nil {
		if c, ok := ticket.Holder().(*Committer); ok && c.book.Keeper() == keeper {
			return c.book.Ledger
		}
	}
	return nil
}
