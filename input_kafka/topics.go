package inputkafka

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/preflight"
)

// topicSet is the topics setting.
type topicSet struct {
	names    []string
	patterns []*regexp.Regexp
}

func parseTopics(entries []string) (set topicSet, err error) {
	if len(entries) == 0 {
		return set, errors.New("list at least one")
	}
	for _, entry := range entries {
		entry = strings.TrimSpace(entry)
		if len(entry) > 2 && entry[0] == '/' && entry[len(entry)-1] == '/' {
			pattern, err := regexp.Compile(entry[1 : len(entry)-1])
			if err != nil {
				return set, err
			}
			set.patterns = append(set.patterns, pattern)
		} else if kafkaclient.IsLegalTopic(entry) {
			set.names = append(set.names, entry)
		} else {
			return set, fmt.Errorf(`%q is not a legal topic: give each name as an item of its own, and a pattern between slashes, as in /^cdc\./`, entry)
		}
	}
	return set, nil
}

func (s topicSet) contains(topic string) bool {
	return slices.Contains(s.names, topic) ||
		slices.ContainsFunc(s.patterns, func(pattern *regexp.Regexp) bool { return pattern.MatchString(topic) })
}

func (s topicSet) options() []kgo.Opt {
	if len(s.patterns) == 0 {
		return []kgo.Opt{kgo.ConsumeTopics(s.names...)}
	}
	var expressions []string
	for _, name := range s.names {
		expressions = append(expressions, "^"+regexp.QuoteMeta(name)+"$")
	}
	for _, pattern := range s.patterns {
		expressions = append(expressions, pattern.String())
	}
	return []kgo.Opt{kgo.ConsumeRegex(), kgo.ConsumeTopics(expressions...)}
}

// find lists the topics of the set that exist. A missing one may be created
// later, so it is a fault only if there is nothing else to read.
func (s topicSet) find(ctx context.Context, client *kafkaclient.Client) (found []string, findings preflight.Findings) {
	for _, name := range s.names {
		err := client.Do(ctx, "looking up topic "+name, func(ctx context.Context) error {
			details, err := client.Admin.ListTopicsWithInternal(ctx, name)
			return errors.Join(err, details.Error())
		})
		switch {
		case err == nil:
			found = append(found, name)
		case kafkaclient.IsMissingTopic(err):
			findings.Warn(err)
		case failure.ClassOf(err) == failure.Retry:
			findings.Fail(err)
			return nil, findings
		default:
			findings.Fail(err)
		}
	}
	if len(s.patterns) > 0 {
		findings.Fail(client.Do(ctx, "listing topics", func(ctx context.Context) error {
			details, err := client.Admin.ListTopics(ctx)
			for _, name := range details.Names() {
				if s.contains(name) && !slices.Contains(s.names, name) {
					found = append(found, name)
				}
			}
			return err
		}))
	}
	if len(found) == 0 && findings.Err() == nil {
		return nil, preflight.Findings{{Err: failure.Retryf("%w: %s", errNoTopic, s).WithFix("create one, or correct %s", fieldTopics)}}
	}
	return found, findings
}

var errNoTopic = errors.New("none of the topics exists")

func (s topicSet) String() string {
	entries := slices.Clone(s.names)
	for _, pattern := range s.patterns {
		entries = append(entries, "/"+pattern.String()+"/")
	}
	return strings.Join(entries, ", ")
}
