package kafkaclient

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	maxTopicLength = 249
	// An escaped name has at most 77 characters, so two and a prefix fit in a topic.
	readableLength, hashBytes = 64, 6
)

func isPlain(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_' || r == '-'
}

// IsLegalTopic reports whether a topic can have this name.
func IsLegalTopic(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= maxTopicLength &&
		!strings.ContainsFunc(name, func(r rune) bool { return !isPlain(r) && r != '.' })
}

// EscapeTopic makes a name fit to be one part of a topic, and keeps distinct names
// distinct. A dot is escaped too: it stands between the parts, and Kafka takes it for
// an underscore. Topics are named by the result, so it must never change.
func EscapeTopic(name string) string {
	if len(name) <= maxTopicLength && !strings.ContainsFunc(name, func(r rune) bool { return !isPlain(r) }) {
		return name
	}
	var readable []byte
	for _, r := range name {
		if len(readable) >= readableLength {
			break
		}
		if isPlain(r) {
			readable = append(readable, byte(r))
		} else {
			readable = fmt.Appendf(readable, "u%04x", r)
		}
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%.*s-%x", readableLength, readable, sum[:hashBytes])
}

// IsMissingTopic reports whether err says that a topic or partition does not exist.
func IsMissingTopic(err error) bool { return errors.Is(err, kerr.UnknownTopicOrPartition) }
