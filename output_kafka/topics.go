package outputkafka

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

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
	name                 string
	id                   [16]byte
	partitions, maxBytes int
	seen                 time.Time
}

type topics struct {
	maxRecordBytes int      // 0 leaves it to each topic
	known          sync.Map // of name to *topic
	// failedAt makes what was seen before a failure be looked up again.
	failedAt atomic.Int64
	storing  sync.Mutex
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

func (t *topics) isFresh(known *topic) bool {
	return known != nil && time.Since(known.seen) < topicMaxAge && known.seen.UnixNano() > t.failedAt.Load()
}

func (t *topics) lookUp(ctx context.Context, client *kafkaclient.Client, name string) (*topic, error) {
	known := t.stored(name)
	if t.isFresh(known) {
		return known, nil
	}
	found, err := describe(ctx, client, name, true)
	if err != nil {
		return nil, err
	}
	if known != nil && known.id == found.id {
		found.maxBytes = known.maxBytes // the client asks for it only once
	} else if found.maxBytes, err = t.readMaxBytes(ctx, client, name); err != nil {
		return nil, err
	}

	t.storing.Lock()
	defer t.storing.Unlock()
	if known = t.stored(name); known != nil && known.seen.After(found.seen) {
		return known, nil
	} else if known != nil && known.id != found.id {
		// The client never writes to a topic that was created anew until it forgets
		// the old one. That resets its sequence numbers, so it must happen only once.
		client.PurgeTopicsFromProducing(name)
	}
	t.known.Store(found.name, found)
	return found, nil
}

func describe(ctx context.Context, client *kafkaclient.Client, name string, create bool) (*topic, error) {
	if !kafkaclient.IsLegalTopic(name) {
		return nil, failure.Rejectf("%.300q is not a legal topic", name).
			WithFix(`use 1 to 249 letters, digits, dots, hyphens and underscores, as with ${! @table.re_replace_all("[^\\w.-]", "_") }`)
	}
	found := &topic{name: strings.Clone(name), seen: time.Now()}
	return found, client.Do(ctx, "looking up topic "+name, func(ctx context.Context) error {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics, request.AllowAutoTopicCreation = []kmsg.MetadataRequestTopic{{Topic: &name}}, create
		response, err := request.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		for _, described := range response.Topics {
			found.id, found.partitions, err = described.TopicID, len(described.Partitions), kerr.ErrorForCode(described.ErrorCode)
		}
		if err == nil && found.partitions == 0 {
			return kerr.LeaderNotAvailable
		}
		return err
	})
}

func (t *topics) readMaxBytes(ctx context.Context, client *kafkaclient.Client, name string) (int, error) {
	limit := t.maxRecordBytes
	if limit > 0 {
		return min(limit, mostBytes), nil
	}
	err := client.Do(ctx, "reading the settings of topic "+name, func(ctx context.Context) error {
		described, err := kadm.NewClient(client.Client).DescribeTopicConfigs(ctx, name)
		for _, resource := range described {
			for _, config := range resource.Configs {
				if config.Key == "max.message.bytes" {
					limit, _ = strconv.Atoi(config.MaybeValue())
				}
			}
		}
		// Producers need no right to read settings, and some services have no such
		// call, so only an outage counts as a failure.
		if err != nil {
			return client.Ping(ctx)
		}
		return nil
	})
	return min(cmp.Or(limit, kafkaMaxBytes), mostBytes), err
}
