package inputkafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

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

func (id partitionID) compare(other partitionID) int {
	return cmp.Or(cmp.Compare(id.topic, other.topic), cmp.Compare(id.number, other.number))
}

type offsets map[partitionID]int64

// baseline is how things stood before the group was joined.
type baseline struct {
	origins
	// ends is where stop_at_end stops.
	ends offsets
	// uncommitted has the earliest offset of each partition for which the group had none.
	uncommitted offsets
	described   kadm.TopicDetails
}

func readBaseline(ctx context.Context, s *settings, res *service.Resources, withEnds bool) (result baseline, findings preflight.Findings) {
	client, err := s.connection.Open(res.Logger())
	if err != nil {
		return result, preflight.Findings{{Err: err}}
	}
	defer client.Close()
	topics, findings := s.topics.find(ctx, client)
	if findings.Err() != nil {
		return result, findings
	}
	var cluster kadm.Metadata
	var committed offsets
	err = client.Do(ctx, "looking up the topics", func(ctx context.Context) (err error) {
		cluster, err = client.Admin.Metadata(ctx, topics...)
		return err
	})
	if err == nil {
		committed, err = fetchCommitted(ctx, client, s.group)
	}
	if err != nil {
		findings.Fail(err)
		return result, findings
	}

	// A partition with no leader is checked when it is fetched.
	latest, _ := listOffsets(ctx, client, client.Admin.ListEndOffsets, topics...)
	earliest, _ := listOffsets(ctx, client, client.Admin.ListStartOffsets, topics...)
	result.described, result.uncommitted = cluster.Topics, maps.Clone(earliest)
	for id, offset := range committed {
		delete(result.uncommitted, id)
		if end, listed := latest[id]; offset < earliest[id] || listed && offset > end {
			findings.Fail(gone(s.group, id, offset))
		}
	}
	// A cluster's ID outlasts its addresses.
	past := readTrail(res, cmp.Or(cluster.Cluster, strings.Join(s.connection.Brokers, ",")), s.group)
	past.addCommitted(cluster.Topics, committed)
	result.origins, err = findOrigins(ctx, client, s, past, topics, committed)
	if err == nil && withEnds {
		result.ends, err = listOffsets(ctx, client, client.Admin.ListCommittedOffsets, topics...)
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
		fetched, err := client.Admin.FetchOffsets(ctx, group)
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
		WithFix("to go on without them, stop the group and run: %s", resetCommand(group, fmt.Sprintf("%s:%d", id.topic, id.number)))
}

// resetCommand takes each topic as NAME or NAME:PARTITION,PARTITION.
func resetCommand(group string, topics ...string) string {
	return fmt.Sprintf("kafka-consumer-groups.sh --bootstrap-server BROKER --group %s --topic %s --reset-offsets --to-earliest --execute",
		group, strings.Join(topics, " --topic "))
}
