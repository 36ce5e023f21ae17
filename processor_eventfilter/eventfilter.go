// Package eventfilter holds the two processors that select messages and hand
// them to the user's handlers: event_subscription and change_filter.
package eventfilter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/handler"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/message"
)

// The metadata that the processors add.
const (
	MetaSubscription = "subscription"
	MetaEventName    = "event_name"
	MetaRule         = "rule"
)

const (
	fieldName       = "name"
	fieldProcessors = "processors"

	handlerErrors = "`throw(\"skip: ...\")` drops a message for this handler, `throw(\"retry: ...\")` has it sent again, as an outage does, and any other error that is not caught rejects it."
)

// skipReason is the label of a message that is left out on purpose.
type skipReason uint8

const (
	skippedTombstone skipReason = iota
	skippedInvalidJSON
	skippedMissingName
	skippedUnmatched
	skippedFilterError
	skippedByHandler
)

// SkippedByHandler is the reason under which a handler's skips are counted.
const SkippedByHandler = "handler"

var skipLabels = [...]string{"tombstone", "invalid_json", "missing_name", "unmatched", "filter_error", SkippedByHandler}

// skips are those of one batch. They are counted once it has passed, so that a
// handler's retries do not count them again.
type skips [len(skipLabels)]int

func (s *skips) addTo(counter *service.MetricCounter) {
	for reason, count := range s {
		if count > 0 {
			counter.Incr(int64(count), skipLabels[reason])
		}
	}
}

func (s *skips) add(more *skips) {
	for reason, count := range more {
		s[reason] += count
	}
}

func isTombstone(item *message.Item, body []byte) bool {
	return len(body) == 0 && kafkaclient.IsTombstone(item.Message())
}

// runsOf is the result of a filter whose handlers have given these messages.
func runsOf(batch service.MessageBatch) []message.Run {
	if len(batch) == 0 {
		return nil
	}
	return []message.Run{message.RunOf(batch)}
}

// unskipped is the result of a filter whose handlers were called with the copies of runs.
func unskipped(runs []message.Run, copies []*handler.Copy) (kept []message.Run) {
	for _, run := range runs {
		start, count := 0, run.Len()
		for i := range count + 1 {
			if i < count && !copies[i].IsSkipped {
				continue
			}
			if i > start {
				kept = append(kept, run.Slice(start, i))
			}
			start = i + 1
		}
		copies = copies[count:]
	}
	return kept
}

// handlers are those of all the rules or subscriptions.
type handlers []*handler.Handler

func (all handlers) areEmpty() bool {
	return !slices.ContainsFunc(all, func(h *handler.Handler) bool { return !h.IsEmpty() })
}

// areDirect reports whether the batch can pass them with Call, which only skips messages.
func (all handlers) areDirect(batch service.MessageBatch) bool {
	return message.AttemptOf(batch...) != nil && !slices.ContainsFunc(all, func(h *handler.Handler) bool { return !h.IsDirect() })
}

// takeSingles reports whether none of them would see neighbouring messages together.
func (all handlers) takeSingles(a *message.Attempt) bool {
	return !slices.ContainsFunc(all, func(h *handler.Handler) bool { return !h.IsEmpty() && !h.TakesSingles(a) })
}

func (all handlers) countCalls() {
	for _, h := range all {
		h.CountCalls()
	}
}

func (all handlers) Close(ctx context.Context) (err error) {
	for _, h := range all {
		err = errors.Join(err, h.Close(ctx))
	}
	return err
}

// readList builds each entry of a list of rules or subscriptions, and names
// those that have no name by their index.
func readList[T any](conf *service.ParsedConfig, field string, build func(i int, name string, f fields.Reader) T) ([]T, error) {
	entries, err := conf.FieldObjectList(field)
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("%s is empty, which would drop every message: list at least one", field)
	}
	built, taken := make([]T, len(entries)), map[string]bool{}
	for i, entry := range entries {
		f := fields.Read(entry)
		name := cmp.Or(f.String(fieldName), strconv.Itoa(i))
		if taken[name] {
			f.Check(fieldName, fmt.Errorf("%q is used twice: give each its own", name))
		}
		taken[name] = true
		built[i] = build(i, name, f)
		if f.Err() != nil {
			return nil, fmt.Errorf("%s.%d.%w", field, i, f.Err())
		}
	}
	return built, nil
}

func readHandler(f fields.Reader) *handler.Handler {
	return handler.New(fields.Get(f, fieldProcessors, (*service.ParsedConfig).FieldProcessorList))
}

// spares keeps working memory between batches. A sync.Pool would drop it, with
// what it has learnt, in every quiet spell.
type spares[T any] struct {
	mu   sync.Mutex
	idle []*T
}

func (s *spares[T]) take() *T {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.idle) == 0 {
		return new(T)
	}
	last := s.idle[len(s.idle)-1]
	s.idle = s.idle[:len(s.idle)-1]
	return last
}

func (s *spares[T]) put(spare *T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, spare)
}
