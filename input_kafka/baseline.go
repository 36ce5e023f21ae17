package inputkafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/preflight"
)

type partitionID struct {
	topic  string
	number int32
}

func (id partitionID) String() string {
	return fmt.Sprintf("topic %s partition %d", id.topic, id.number)
}

func (id partitionID) compare(other partitionID) int {
	return cmp.Or(cmp.Compare(id.topic, other.topic), cmp.Compare(id.number, other.number))
}

type offsets map[partitionID]int64

// baseline is how things stood before the group was joined.
type baseline struct {
	*settings
	past *trail
	// unread are the topics that start_from applies to, and starts what it gives.
	unread map[string]bool
	starts offsets
	// ends is where stop_at_end stops.
	ends offsets
	// uncommitted has the earliest offset of each partition for which the group had none.
	uncommitted offsets
	described   kadm.TopicDetails
}

func readBaseline(ctx context.Context, s *settings, withEnds bool) (*baseline, preflight.Findings) {
	client, err := s.connection.Open(s.log)
	if err != nil {
		return nil, preflight.Findings{{Err: err}}
	}
	defer client.Close()
	topics, findings := s.topics.find(ctx, client)
	if findings.Err() != nil {
		return nil, findings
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
		return nil, findings
	}

	// A partition with no leader is checked when it is fetched.
	latest, _ := listOffsets(ctx, client, client.Admin.ListEndOffsets, topics...)
	earliest, _ := listOffsets(ctx, client, client.Admin.ListStartOffsets, topics...)
	b := &baseline{settings: s, unread: map[string]bool{}, described: cluster.Topics, uncommitted: maps.Clone(earliest)}
	for id, offset := range committed {
		delete(b.uncommitted, id)
		if end, listed := latest[id]; offset < earliest[id] || listed && offset > end {
			findings.Fail(gone(s.group, id, offset))
		}
	}
	// A cluster's ID outlasts its addresses.
	b.past = readTrail(s.res, cmp.Or(cluster.Cluster, strings.Join(s.connection.Brokers, ",")), s.group)
	b.past.addCommitted(cluster.Topics, committed)
	err = b.findStarts(ctx, client, topics, committed)
	if err == nil && withEnds {
		b.ends, err = listOffsets(ctx, client, client.Admin.ListCommittedOffsets, topics...)
	}
	findings.Fail(err)
	return b, findings
}

type offsetLister func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error)

// listOffsets returns the offsets that it got, also with an error.
func listOffsets(ctx context.Context, client *kafkaclient.Client, list offsetLister, topics ...string) (offsets, error) {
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
	return failure.Stopf("%v no longer has offset %d, where group %s stands, so records may be missing", id, offset, group).
		WithFix("to go on without them, stop the group and run: %s", resetCommand(group, fmt.Sprintf("%s:%d", id.topic, id.number)))
}

// resetCommand takes each topic as NAME or NAME:PARTITION,PARTITION.
func resetCommand(group string, topics ...string) string {
	return fmt.Sprintf("kafka-consumer-groups.sh --bootstrap-server BROKER --group %s --topic %s --reset-offsets --to-earliest --execute",
		group, strings.Join(topics, " --topic "))
}

const whyOffsetsGo = "brokers delete them after offsets.retention.minutes without a member"

// findStarts applies start_from to the topics that the group has never read.
func (b *baseline) findStarts(ctx context.Context, client *kafkaclient.Client, topics []string, committed offsets) (err error) {
	known := map[string]bool{}
	for id := range committed {
		known[id.topic] = true
	}
	// What comes to match a pattern is newer than the group, and is read whole.
	unread := slices.DeleteFunc(slices.Clone(topics), func(topic string) bool {
		return known[topic] || len(known) > 0 && !slices.Contains(b.topics.names, topic)
	})
	if b.startFrom == "committed" && len(unread) > 0 {
		return failure.Stopf("%s is committed, and group %s has no offsets for %s: it has never read there, or they expired (%s)",
			fieldStartFrom, b.group, strings.Join(unread, ", "), whyOffsetsGo).
			WithFix("start once with %s: earliest, or a time before the last delivered record, or run: %s", fieldStartFrom, resetCommand(b.group, unread...))
	}
	for _, topic := range unread {
		if _, wasRead := b.past.earlier[topic]; wasRead || len(b.past.earlier) == 0 || slices.Contains(b.topics.names, topic) {
			b.unread[topic] = true
		}
	}
	unread = slices.Collect(maps.Keys(b.unread))
	if b.startFrom == "latest" {
		b.starts, err = listOffsets(ctx, client, client.Admin.ListCommittedOffsets, unread...)
	} else if !b.startAt.IsZero() {
		b.starts, err = listOffsets(ctx, client, func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
			return client.Admin.ListOffsetsAfterMilli(ctx, b.startAt.UnixMilli(), topics...)
		}, unread...)
	}
	return err
}

// origin is where to begin on a partition for which the group has no offset.
// It may be new, or its offset may have expired.
type origin struct {
	offset int64
	// wasRead is set if the group had an offset here, and hasGap if records that it
	// was due to read have been removed.
	wasRead, hasGap bool
}

func (b *baseline) originOf(id partitionID, topicID string, oldest int64) origin {
	had, start := b.past.markOf(id), max(oldest, b.starts[id])
	_, isInTrail := b.past.earlier[id.topic]
	switch {
	case !had.isOwn && b.unread[id.topic] && !isInTrail:
		return origin{offset: start}
	case !had.isOwn:
		// committed refuses any partition that has lost records before the group came to it.
		return origin{offset: oldest, hasGap: oldest > 0 && (had.isOfTopic || b.startFrom == "committed")}
	case had.topicID == "" || topicID == "":
		// The offset may be of an older topic of this name, so it can skip nothing.
		return origin{offset: oldest, wasRead: true, hasGap: oldest > had.offset}
	case had.topicID != topicID:
		return origin{offset: oldest, hasGap: oldest > 0}
	case b.unread[id.topic] && !had.isRecent:
		// The group may have been deleted in order to read again.
		return origin{offset: min(start, had.offset), wasRead: true, hasGap: oldest > had.offset}
	}
	return origin{offset: had.offset, wasRead: true, hasGap: oldest > had.offset}
}

// begin takes the earliest offset of each partition, and returns where each begins.
func (b *baseline) begin(earliest offsets, described kadm.TopicDetails) (first positions, findings preflight.Findings) {
	first = positions{}
	var resumed, gapped []partitionID
	for id, oldest := range earliest {
		found := b.originOf(id, textOfID(described[id.topic].ID), oldest)
		first[id] = kgo.EpochOffset{Epoch: -1, Offset: found.offset}
		if found.hasGap {
			gapped = append(gapped, id)
		} else if found.wasRead {
			resumed = append(resumed, id)
		}
	}
	if len(resumed) > 0 {
		findings.Warn(fmt.Errorf("group %s no longer has its offsets for %s (%s); reading goes on from no later than where it last stood, so records may repeat",
			b.group, strings.Join(listByTopic(resumed), " "), whyOffsetsGo))
	}
	if len(gapped) > 0 {
		list := listByTopic(gapped)
		findings.Fail(failure.Stopf("group %s has read before, but has no offsets for %s (%s), and records that it may not have read are gone from there",
			b.group, strings.Join(list, " "), whyOffsetsGo).
			WithFix("to go on without them, stop the group and run: %s", resetCommand(b.group, list...)))
	}
	return first, findings
}

// listByTopic writes partitions as Kafka's tools take them, as in orders:0,2.
func listByTopic(ids []partitionID) (list []string) {
	slices.SortFunc(ids, partitionID.compare)
	for i, id := range ids {
		if i > 0 && ids[i-1].topic == id.topic {
			list[len(list)-1] += fmt.Sprint(",", id.number)
		} else {
			list = append(list, fmt.Sprint(id.topic, ":", id.number))
		}
	}
	return list
}
