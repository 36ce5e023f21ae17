package plugin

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
	return merged(sources[0].Context())
}

func merged(first context.Context) context.Context {
	return context.WithValue(first, mergedKey{}, true)
}

func isMerged(msg *service.Message) bool { return msg.Context().Value(mergedKey{}) != nil }

// HasOneSource reports whether all of the batch was made from one source
// message, so that a reject is that message's last attempt.
func HasOneSource(batch service.MessageBatch) bool {
	for _, msg := range batch {
		if stampOf(msg) != stampOf(batch[0]) || isMerged(msg) {
			return false
		}
	}
	return true
}
