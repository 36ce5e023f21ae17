package inputkafka

import (
	"context"
	"errors"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/preflight"
)

type partitionID struct {
	topic  string
	number int32
}

type offsets map[partitionID]int64

// survey is how things stood before the group was joined.
type survey struct {
	// starts applies start_from. A partition that is not in it and has no commit
	// is newer than the group, so all of it is read.
	starts offsets
	// ends is where stop_at_end stops.
	ends offsets
}

func takeSurvey(ctx context.Context, s *settings, log *service.Logger, withEnds bool) (result survey, findings preflight.Findings) {
	client, err := s.connection.Open(log)
	if err != nil {
		return result, preflight.Findings{{Err: err}}
	}
	defer client.Close()
	topics, findings := s.topics.find(ctx, client)
	if findings.Err() != nil {
		return result, findings
	}
	committed, err := fetchCommitted(ctx, client, s.group)
	if err != nil {
		findings.Fail(err)
		return result, findings
	}

	admin := kadm.NewClient(client.Client)
	// A partition with no leader is checked when it is fetched.
	latest, _ := listOffsets(ctx, client, admin.ListEndOffsets, topics...)
	earliest, _ := listOffsets(ctx, client, admin.ListStartOffsets, topics...)
	known := map[string]bool{}
	for id, offset := range committed {
		known[id.topic] = true
		if end, listed := latest[id]; offset < earliest[id] || listed && offset > end {
			findings.Fail(gone(s.group, id, offset))
		}
	}
	unread := slices.DeleteFunc(slices.Clone(topics), func(topic string) bool {
		return known[topic] || len(known) > 0 && !slices.Contains(s.topics.names, topic)
	})
	if s.start.latest {
		result.starts, err = listOffsets(ctx, client, admin.ListCommittedOffsets, unread...)
	} else if !s.start.at.IsZero() {
		result.starts, err = listOffsets(ctx, client, func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
			return admin.ListOffsetsAfterMilli(ctx, s.start.at.UnixMilli(), topics...)
		}, unread...)
	}
	if err == nil && withEnds {
		result.ends, err = listOffsets(ctx, client, admin.ListCommittedOffsets, topics...)
	}
	findings.Fail(err)
	return result, findings
}

// listOffsets returns the offsets that it got, also with an error.
func listOffsets(ctx context.Context, client *kafkaclient.Client,
	list func(context.Context, ...string) (kadm.ListedOffsets, error), topics ...string,
) (offsets, error) {
	found := offsets{}
	if len(topics) == 0 {
		return found, nil // the client would list all
	}
	return found, client.Do(ctx, "listing offsets", func(ctx context.Context) error {
		listed, err := list(ctx, topics...)
		listed.Each(func(o kadm.ListedOffset) {
			if o.Err == nil {
				found[partitionID{o.Topic, o.Partition}] = o.Offset
			}
		})
		return errors.Join(err, listed.Error())
	})
}

func fetchCommitted(ctx context.Context, client *kafkaclient.Client, group string) (offsets, error) {
	found := offsets{}
	return found, client.Do(ctx, "reading the offsets of group "+group, func(ctx context.Context) error {
		fetched, err := kadm.NewClient(client.Client).FetchOffsets(ctx, group)
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		fetched.Each(func(o kadm.OffsetResponse) {
			if o.Err == nil && o.At >= 0 {
				found[partitionID{o.Topic, o.Partition}] = o.At
			}
		})
		return errors.Join(err, fetched.Error())
	})
}

func gone(group string, id partitionID, offset int64) error {
	return failure.Stopf("topic %s partition %d no longer has offset %d, where group %s stands, so records may be missing", id.topic, id.number, offset, group).
		WithFix("to go on without them, stop the group and run: kafka-consumer-groups.sh --bootstrap-server BROKER --group %s --topic %s:%d --reset-offsets --to-earliest --execute", group, id.topic, id.number)
}
