// Package eventfilter holds the two processors that select messages and hand
// them to the user's handlers: event_subscription and change_filter.
package eventfilter

import (
	"cmp"
	"fmt"
	"strconv"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/handler"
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

// copyOf lets the last copy of a message be the original where it can, since copying
// the metadata costs more than all the matching. It cannot if the body has been
// parsed, as the earlier copies then share it.
func copyOf(msg *service.Message, last bool) *service.Message {
	if last && !msg.HasStructured() {
		return message.Writable(msg)
	}
	return msg.Copy()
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
