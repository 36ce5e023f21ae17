package rowsink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/plugin"
)

// removal is what a statement does to a table's rows without any row event.
type removal uint8

const (
	noRows removal = iota
	// allRows leaves the table empty or gone.
	allRows
	// unknownRows is all else that a sink cannot follow: a partition that goes, a
	// table that changes its name, a database that takes unnamed tables with it.
	unknownRows
)

// removalOf takes it that an online schema change leaves the same rows under the same name.
func (s *Sink) removalOf(msg *service.Message, e *change.Event) removal {
	effect := schema.EffectOf(e)
	isReal := func(name change.Name) bool { return !s.shadows.Has(name.Table) }
	// DTS may name only the database, and then any table in the statement counts.
	takesRowsAway := func(step change.Rename) bool {
		return (e.Table == "" || strings.EqualFold(step.From.Table, e.Table)) && isReal(step.From) && isReal(step.To)
	}
	flag, _ := msg.MetaGet(change.MetaRemovesRows)
	switch removesAll := effect.Action.RemovesAllRows() && !effect.DropsDatabase; {
	case e.Op == change.Truncate && !effect.RemovesRows, removesAll && e.Table != "":
		return allRows
	case removesAll && len(effect.Tables) > 0 && !slices.ContainsFunc(effect.Tables, isReal):
		return noRows
	case effect.RemovesRows, flag == "true", slices.ContainsFunc(effect.Renames, takesRowsAway):
		return unknownRows
	}
	return noRows
}

// statement acts on a truncate or ddl event. first is its batch's first message.
func (s *Sink) statement(ctx context.Context, p *plan, first, msg *service.Message, e *change.Event) error {
	removed := s.removalOf(msg, e)
	if removed == noRows {
		p.skipped = append(p.skipped, "ddl")
		return nil
	}
	what := fmt.Sprintf("%.200q at %s takes rows out of %s with no change for each",
		strings.Join(strings.Fields(e.SQL), " "), e.Position(), tableOf(e))
	if s.onTruncate == choiceIgnore {
		s.log.Warnf("%s; the output keeps them, as %s is %s", what, fieldOnTruncate, choiceIgnore)
		p.skipped = append(p.skipped, "truncate")
		return nil
	}
	// The batch keeps its turn, so no other is written while rows are cleared, or after a stop.
	if err := plugin.TurnOf(ctx).AwaitEarlier(ctx); err != nil {
		return err
	}
	if err := s.flush(ctx, plugin.Turn{}, p); err != nil {
		return err
	}
	canClear := e.Table != "" && (removed == allRows || s.layout.Disposable)
	if canClear && s.onTruncate == choiceClear {
		pattern, err := s.Pattern(msg)
		if err != nil {
			return failure.Stopf("%s, and they cannot be found in the output: %w", what, err).
				WithFix("delete them yourself, and restart with %s: %s", fieldOnTruncate, choiceIgnore)
		}
		s.log.Infof("%s; clearing %s", what, pattern)
		return s.store.Clear(ctx, pattern, msg)
	}

	// The stored position must come right before the statement. Otherwise a restart
	// would write again some of the rows that the operator has just removed.
	if !sameSource(first, msg) {
		return message.Blame(msg, failure.Retryf("%s, so the changes before it are delivered first", what))
	}
	fix := fmt.Sprintf("bring the copy in line yourself, or accept the difference, and restart with %s: %s on the output", fieldOnTruncate, choiceIgnore)
	if canClear {
		fix = fmt.Sprintf("set %s on the output to %s (delete the table's rows there too) or %s (keep them), and restart", fieldOnTruncate, choiceClear, choiceIgnore)
	}
	return failure.Stopf("%s, so the output still holds them", what).WithFix("%s", fix)
}

// sameSource is also true behind a stock input, where nothing can be sent apart.
func sameSource(a, b *service.Message) bool {
	chunkA, indexA, okA := message.SourceOf(a)
	chunkB, indexB, okB := message.SourceOf(b)
	return !okA || !okB || indexA == indexB && chunkA.Position(indexA) == chunkB.Position(indexB)
}
