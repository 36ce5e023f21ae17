package delivery

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"
)

type mergedKey struct{}

// MergedContext is the context for results that come from all of sources
// together. They count as the first one's.
func MergedContext(sources service.MessageBatch) context.Context {
	if len(sources) == 1 {
		return sources[0].Context()
	}
	return context.WithValue(sources[0].Context(), mergedKey{}, true)
}

// HasOneSource reports whether all of the batch was made from one source
// message, so that a reject is that message's last attempt.
func HasOneSource(batch service.MessageBatch) bool {
	for _, msg := range batch {
		if stampOf(msg) != stampOf(batch[0]) || msg.Context().Value(mergedKey{}) != nil {
			return false
		}
	}
	return true
}
