package plugin

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/secret"
)

// reject disposes of the message at the head of the queue. failedAt is nil if the
// source rejected it.
func (l *Lane) reject(reason error, failedAt site) error {
	settings, position := l.in.settings, l.headPosition()
	if !settings.setsAside() {
		return failure.Stopf("the message at %s was rejected: %w", position, reason).
			WithFix("correct that and restart, or set dead_letter or on_reject: skip on the input to go on without the message")
	}
	isCounted := failedAt != nil // what the source cannot decode says nothing of a sink
	if limit := settings.maxRejectsInRow; isCounted && limit > 0 && l.breaker.count(failedAt) >= limit {
		return l.pause(failure.Retryf("%d messages in a row were rejected, which looks like an outage; the last: %w", limit, reason).
			WithFix("repair the sink or the processors, or raise %s", fieldMaxRejects))
	}

	fate := "Skipped"
	if settings.deadLetter != nil {
		fate = "Dead-lettered"
		if err := l.writeDeadLetter(l.queue.pending()[0].chunk, l.queue.head.index, reason); err != nil {
			return err
		}
	}
	l.in.log.Warnf("%s the message at %s: %v", fate, position, reason)
	l.in.counters.rejects.Add(1)
	if isCounted {
		l.breaker.rejected(failedAt)
	}
	l.pace.passed(1)
	l.advance(1)
	return nil
}

// deadLetter holds all of the original, since most outputs drop metadata.
type deadLetter struct {
	Position string    `json:"position"`
	Reason   string    `json:"reason"`
	Time     time.Time `json:"time"`
	// Metadata that is not UTF-8, such as a binary Kafka key, is in MetadataBase64.
	Metadata       map[string]any    `json:"metadata"`
	MetadataBase64 map[string][]byte `json:"metadata_base64,omitempty"`
	// Content is null for a tombstone, and when ContentBase64 is set.
	Content       *string `json:"content"`
	ContentBase64 []byte  `json:"content_base64,omitempty"`
}

func (l *Lane) writeDeadLetter(chunk Chunk, index int, reason error) error {
	original, position := chunk.Message(context.Background(), index), chunk.Position(index)
	letter := deadLetter{
		Position: position, Reason: secret.Redact(reason.Error()), Time: time.Now().UTC(),
		Metadata: map[string]any{}, MetadataBase64: map[string][]byte{},
	}
	_ = original.MetaWalkMut(func(key string, value any) error {
		if text, ok := value.(string); ok && !utf8.ValidString(text) {
			letter.MetadataBase64[key] = []byte(text)
		} else {
			letter.Metadata[key] = value
		}
		return nil
	})
	if content, _ := original.AsBytes(); !utf8.Valid(content) {
		letter.ContentBase64 = content
	} else if content != nil {
		letter.Content = new(string(content))
	}
	body, err := json.Marshal(letter)
	if err != nil {
		return failure.Stopf("encoding the dead letter for %s: %w", position, err)
	}
	original.SetBytes(body)

	notify := func(err error) { l.in.Retrying(fmt.Sprintf("Writing the dead letter for %s", position), err) }
	err = failure.Persist(l.closing, notify, func() error {
		// With a ticket, a letter too is stopped by a processor that fails on it.
		a := &attempt{ticket: ticket{count: 1, isLenient: true, isDeadLetter: true}}
		ctx := &stamp{segment: &segment{ticket: &a.ticket, chunk: chunk}, inChunk: int32(index)}
		if _, err := a.outcome(l.in.settings.deadLetter.Write(l.closing, original.Copy().WithContext(ctx))); err != nil {
			return err
		}
		_, unsynced := a.leftovers()
		return unsynced.sync()
	})
	if err != nil && l.closing.Err() == nil {
		return failure.Stopf("dead_letter refused the message at %s: %w", position, err).
			WithFix("use a dead_letter output that takes any JSON document, such as file")
	}
	return err
}

// SetsRejectsAside reports whether a reject of msg would be skipped or
// dead-lettered, and not stop the input.
func SetsRejectsAside(msg *service.Message) bool {
	s := stampOf(msg)
	return s != nil && s.segment.ticket.setsAside
}
