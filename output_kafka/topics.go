package outputkafka

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/singleflight"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
)

const (
	topicMaxAge = time.Minute
	// kafkaMaxBytes is the brokers' default max.message.bytes.
	kafkaMaxBytes = 1_048_588
	// mostBytes keeps a request under the brokers' default socket.request.max.bytes.
	mostBytes = 96 << 20
)

// topic is what the brokers said of a topic. It never changes once stored.
type topic struct {
	name       string
	id         [16]byte
	partitions int
	leaders    []int32
	seen       time.Time
	maxBytes   int
	// mayNeedKeys is false only if the topic is known not to be compacted.
	mayNeedKeys bool
}

type topics struct {
	maxRecordBytes int      // 0 leaves it to each topic
	known          sync.Map // of name to *topic
	// failedAt makes what was seen before a failure be looked up again.
	failedAt atomic.Int64
	// isResized is set while the client may have an old limit: it asks for each only once.
	isResized atomic.Bool
	// changes counts the times that a topic was found with another number of partitions.
	changes atomic.Int64
	storing sync.Mutex
	asking  singleflight.Group
}

func (t *topics) stored(name string) *topic {
	value, _ := t.known.Load(name)
	known, _ := value.(*topic)
	return known
}

// batchBytes tells the client a topic's limit, so that it never joins records
// into a batch that the broker would refuse.
func (t *topics) batchBytes(name string) int32 {
	if known := t.stored(name); known != nil {
		return int32(known.maxBytes)
	}
	return kafkaMaxBytes
}

// seenSince returns a topic as it was no earlier than since, or nil.
func (t *topics) seenSince(name string, since time.Time) *topic {
	if known := t.stored(name); known != nil && !known.seen.Before(since) && known.seen.UnixNano() > t.failedAt.Load() {
		return known
	}
	return nil
}

// lookUp asks once for all the batches that want a topic at the same time.
func (t *topics) lookUp(ctx context.Context, client *kafkaclient.Client, name string, since time.Time) (*topic, error) {
	for {
		answer, err, _ := t.asking.Do(name, func() (any, error) { return t.ask(ctx, client, name) })
		if found := answer.(*topic); err != nil || !found.seen.Before(since) {
			return found, err
		}
	}
}

func (t *topics) ask(ctx context.Context, client *kafkaclient.Client, name string) (*topic, error) {
	known := t.stored(name)
	var settings []kadm.Config
	var unread error
	var reading sync.WaitGroup
	read := func() error {
		settings, unread = readSettings(ctx, client, name)
		return unread
	}
	if t.maxRecordBytes == 0 && kafkaclient.IsLegalTopic(name) {
		reading.Go(func() { _ = read() }) // meanwhile, which saves a distant cluster two round trips
	}
	found, err := describe(ctx, client, name, true)
	reading.Wait()
	if err != nil {
		return nil, err
	}
	if kafkaclient.IsMissingTopic(unread) {
		_ = awaitCreation(ctx, read)
	}
	if unread != nil && !kafkaclient.IsMissingTopic(unread) {
		return nil, unread
	}
	if known != nil && known.id == found.id {
		found.maxBytes, found.mayNeedKeys = known.maxBytes, known.mayNeedKeys
	}
	found.follow(settings)
	found.maxBytes = min(cmp.Or(t.maxRecordBytes, found.maxBytes), mostBytes)
	return t.store(client, found), nil
}

func (t *topics) store(client *kafkaclient.Client, found *topic) *topic {
	t.storing.Lock()
	defer t.storing.Unlock()
	known := t.stored(found.name)
	switch {
	case known == nil:
	case known.seen.After(found.seen):
		return known
	case known.id != found.id:
		// The client never writes to a topic that was created anew until it forgets
		// the old one. That resets its sequence numbers, so it must happen only once.
		client.PurgeTopicsFromProducing(found.name)
	case known.maxBytes != found.maxBytes:
		t.isResized.Store(true)
	}
	t.known.Store(found.name, found)
	if known != nil && known.partitions != found.partitions {
		t.changes.Add(1)
	}
	return found
}

// creationWait is how long all brokers may take to learn of a new topic.
const creationWait = 5 * time.Second

// describe has the brokers create a topic that does not exist, if create is set.
func describe(ctx context.Context, client *kafkaclient.Client, name string, create bool) (*topic, error) {
	if !kafkaclient.IsLegalTopic(name) {
		return nil, failure.Rejectf("%.300q is not a legal topic", name).
			WithFix("use 1 to 249 letters, digits, dots, hyphens and underscores, by escaping each name in it as with ${! @table.escape_topic() }")
	}
	// Asking to create at once would hide which right is missing.
	found, err := requestMetadata(ctx, client, name, false)
	if !isComingUp(err) {
		return found, err
	}
	if create {
		// A broker only begins the creation, and fails the request that asked for it.
		err = awaitCreation(ctx, func() (err error) {
			found, err = requestMetadata(ctx, client, name, true)
			return err
		})
	}
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return nil, failure.Retryf("topic %s does not exist, and this user may not create it", name).
			WithFix("create the topic, or grant this user Create on it")
	}
	// With ZooKeeper a collision is an invalid topic. With KRaft the topic just never comes.
	if kafkaclient.IsMissingTopic(err) || errors.Is(err, kerr.InvalidTopicException) {
		if other := findCollision(ctx, client, name); other != "" {
			return nil, failure.Stopf("topic %s cannot be created beside %s, since Kafka takes a dot and an underscore for the same", name, other).
				WithFix("have the %s setting give one of them another name, or delete the other topic if it is not in use", fieldTopic)
		}
	}
	return found, err
}

func isComingUp(err error) bool {
	return kafkaclient.IsMissingTopic(err) || errors.Is(err, kerr.LeaderNotAvailable)
}

// awaitCreation repeats a request while its topic may be on the way.
func awaitCreation(ctx context.Context, request func() error) error {
	patience, cancel := context.WithTimeout(ctx, creationWait)
	defer cancel()
	for pause := failure.NewBackoff(); ; {
		err := request()
		if !isComingUp(err) || pause.Wait(patience, err) != nil {
			return err
		}
	}
}

func requestMetadata(ctx context.Context, client *kafkaclient.Client, name string, create bool) (*topic, error) {
	found := &topic{name: strings.Clone(name), seen: time.Now(), maxBytes: kafkaMaxBytes, mayNeedKeys: true}
	return found, client.Do(ctx, "looking up topic "+name, func(ctx context.Context) error {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics, request.AllowAutoTopicCreation = []kmsg.MetadataRequestTopic{{Topic: &name}}, create
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		for _, described := range response.Topics {
			for _, partition := range described.Partitions {
				found.leaders = append(found.leaders, partition.Leader)
			}
			found.id, found.partitions, err = described.TopicID, len(described.Partitions), kerr.ErrorForCode(described.ErrorCode)
		}
		if err == nil && found.partitions == 0 {
			return kerr.LeaderNotAvailable
		}
		return err
	})
}

// findCollision returns a topic that differs from name only in dots and underscores.
// It sees only those that this user may describe.
func findCollision(ctx context.Context, client *kafkaclient.Client, name string) string {
	ctx, cancel := context.WithTimeout(ctx, kafkaclient.RequestTimeout)
	defer cancel()
	all, _ := client.Admin.ListTopicsWithInternal(ctx) // the topic is reported as missing instead
	for other := range all {
		if other != name && strings.ReplaceAll(other, ".", "_") == strings.ReplaceAll(name, ".", "_") {
			return other
		}
	}
	return ""
}

// readSettings returns none if the brokers do not tell them.
func readSettings(ctx context.Context, client *kafkaclient.Client, name string) (settings []kadm.Config, err error) {
	err = client.Do(ctx, "reading the settings of topic "+name, func(ctx context.Context) error {
		described, err := client.Admin.DescribeTopicConfigs(ctx, name)
		// Producers need no right to read settings, and some services have no such
		// call, so only an outage counts as a failure.
		if err != nil {
			return client.Ping(ctx)
		}
		for _, resource := range described {
			if kafkaclient.IsMissingTopic(resource.Err) {
				return resource.Err
			}
			settings = resource.Configs
		}
		return nil
	})
	return settings, err
}

// follow takes the settings that can refuse a record.
func (t *topic) follow(settings []kadm.Config) {
	for _, setting := range settings {
		switch setting.Key {
		case "max.message.bytes":
			if limit, _ := strconv.Atoi(setting.MaybeValue()); limit > 0 {
				t.maxBytes = limit
			}
		case "cleanup.policy":
			t.mayNeedKeys = strings.Contains(setting.MaybeValue(), "compact")
		}
	}
}
