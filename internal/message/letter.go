package message

import (
	"context"
	"encoding/json"
	"time"
	"unicode/utf8"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/secret"
)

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

// NewDeadLetter builds the message that tells of a rejected one.
func NewDeadLetter(ticket *lane.Ticket, rejected lane.Letter[Chunk]) (*service.Message, error) {
	msg := rejected.Chunk.Message(context.Background(), rejected.Index)
	letter := deadLetter{
		Position: rejected.Chunk.Position(rejected.Index), Reason: secret.Redact(rejected.Reason.Error()), Time: time.Now().UTC(),
		Metadata: map[string]any{}, MetadataBase64: map[string][]byte{},
	}
	_ = msg.MetaWalkMut(func(key string, value any) error {
		if text, ok := value.(string); ok && !utf8.ValidString(text) {
			letter.MetadataBase64[key] = []byte(text)
		} else {
			letter.Metadata[key] = value
		}
		return nil
	})
	if content := BodyOf(msg); !utf8.Valid(content) {
		letter.ContentBase64 = content
	} else if content != nil {
		letter.Content = new(string(content))
	}
	body, err := json.Marshal(letter)
	if err != nil {
		return nil, failure.Stopf("encoding the dead letter: %w", err)
	}
	msg = msg.Copy()
	msg.SetBytes(body)
	return msg.WithContext(&Stamp{segment: &segment{attempt: &Attempt{Ticket: ticket}}}), nil
}
