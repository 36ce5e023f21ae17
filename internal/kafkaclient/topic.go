package kafkaclient

import (
	"errors"
	"regexp"

	"github.com/twmb/franz-go/pkg/kerr"
)

var legalTopic = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// IsLegalTopic reports whether a topic can have this name.
func IsLegalTopic(name string) bool { return legalTopic.MatchString(name) }

// IsMissingTopic reports whether err says that a topic or partition does not exist.
func IsMissingTopic(err error) bool { return errors.Is(err, kerr.UnknownTopicOrPartition) }
