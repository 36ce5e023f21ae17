package inputkafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
)

// probeAfter is how long a replay waits for a record before it asks whether there is one.
const probeAfter = time.Second

// run sends up to count records through the pipeline, starting at next, which
// it moves past each one that is delivered. Its client is in no group.
func (r *replay) run(ctx context.Context, id partitionID, next *int64, count int) (delivered int, err error) {
	select {
	case r.running <- struct{}{}:
		defer func() { <-r.running }()
	case <-ctx.Done():
		return 0, failure.Retryf("another replay is still running")
	}
	// It reads only below the end, so a long wait costs nothing.
	client, err := r.connection.Open(r.log, fetchOptions(longestFetchWait)...)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	start, end, err := bounds(ctx, client, id)
	if err != nil {
		return 0, err
	}
	*next = max(*next, start)
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{id.topic: {id.number: kgo.NewOffset().At(*next)}})

	for started := time.Now(); delivered < count && *next < end; {
		patience, cancel := context.WithTimeout(ctx, probeAfter)
		fetches := client.PollRecords(patience, count-delivered)
		cancel()
		if errors.Is(fetches.Err0(), context.DeadlineExceeded) && ctx.Err() == nil {
			*next = r.passEmpty(ctx, id, *next)
			continue
		}
		if err := fetches.Err(); err != nil {
			return delivered, kafkaclient.Classify("reading topic "+id.topic, client.Explain(err, started))
		}
		for rest := fetches.Records(); len(rest) > 0; {
			copied, taken := copyRecords(rest, chunkBytes)
			sent, err := r.in.Send(ctx, &replayed{copied})
			delivered += sent
			if err != nil {
				*next = copied.list[sent].offset
				return delivered, err
			}
			*next, rest = copied.end.Offset, rest[taken:]
		}
	}
	return delivered, nil
}

// passEmpty returns the offset after what compaction has removed.
func (r *replay) passEmpty(ctx context.Context, id partitionID, offset int64) int64 {
	client, err := r.connection.Open(r.log, fetchOptions(shortFetchWait)...)
	if err != nil {
		return offset
	}
	defer client.Close()
	found, err := probe(ctx, client, id, offset, shortFetchWait)
	if err != nil {
		return offset // polling meets the same failure, and reports it
	}
	return max(offset, found.emptyTo)
}

// bounds returns a partition's earliest offset, and the end of what is committed.
func bounds(ctx context.Context, client *kafkaclient.Client, id partitionID) (start, end int64, err error) {
	find := func(list func(context.Context, ...string) (kadm.ListedOffsets, error)) (int64, error) {
		found, err := listOffsets(ctx, client, list, id.topic)
		if offset, ok := found[id]; ok {
			return offset, nil // other partitions may have failed
		}
		if err == nil {
			err = fmt.Errorf("topic %s has partitions 0 to %d: %w", id.topic, len(found)-1, kerr.UnknownTopicOrPartition)
		}
		return 0, err
	}
	start, err = find(client.Admin.ListStartOffsets)
	if err == nil {
		end, err = find(client.Admin.ListCommittedOffsets)
	}
	return start, end, err
}

// replayed is records that do not move the group.
type replayed struct{ records }

func (*replayed) Delivered(int) {}

func (c *replayed) Message(ctx context.Context, i int) *service.Message {
	msg := c.records.Message(ctx, i)
	msg.MetaSetMut(kafkaclient.MetaReplay, true)
	return msg
}
