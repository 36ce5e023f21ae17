package inputkafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/preflight"
)

const whyOffsetsGo = "brokers delete them after offsets.retention.minutes without a member"

// origins decides where to begin on a partition for which the group has no offset.
// It may be new, or its offset may have expired.
type origins struct {
	groupName string
	past      *trail
	// unread are the topics that start_from applies to, and starts what it gives.
	unread map[string]bool
	starts offsets
	// isStrict refuses any partition that has lost records before the group came to it.
	isStrict bool
}

func findOrigins(ctx context.Context, client *kafkaclient.Client, s *settings, past *trail, topics []string, committed offsets) (o origins, err error) {
	o = origins{groupName: s.group, past: past, unread: map[string]bool{}, isStrict: s.start.refuses}
	known := map[string]bool{}
	for id := range committed {
		known[id.topic] = true
	}
	// What comes to match a pattern is newer than the group, and is read whole.
	unread := slices.DeleteFunc(slices.Clone(topics), func(topic string) bool {
		return known[topic] || len(known) > 0 && !slices.Contains(s.topics.names, topic)
	})
	if s.start.refuses && len(unread) > 0 {
		return o, failure.Stopf("%s is committed, and group %s has no offsets for %s: it has never read there, or they expired (%s)",
			fieldStartFrom, s.group, strings.Join(unread, ", "), whyOffsetsGo).
			WithFix("start once with %s: earliest, or a time before the last delivered record, or run: %s", fieldStartFrom, resetCommand(s.group, unread...))
	}
	for _, topic := range unread {
		if _, wasRead := past.earlier[topic]; wasRead || len(past.earlier) == 0 || slices.Contains(s.topics.names, topic) {
			o.unread[topic] = true
		}
	}

	unread = slices.Collect(maps.Keys(o.unread))
	if s.start.latest {
		o.starts, err = listOffsets(ctx, client, client.Admin.ListCommittedOffsets, unread...)
	} else if !s.start.at.IsZero() {
		o.starts, err = listOffsets(ctx, client, func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
			return client.Admin.ListOffsetsAfterMilli(ctx, s.start.at.UnixMilli(), topics...)
		}, unread...)
	}
	return o, err
}

// origin is where one partition begins.
type origin struct {
	offset int64
	// wasRead is set if the group had an offset here, and hasGap if records that it
	// was due to read have been removed.
	wasRead, hasGap bool
}

func (o *origins) of(id partitionID, topicID string, oldest int64) origin {
	had, start := o.past.markOf(id), max(oldest, o.starts[id])
	_, isInTrail := o.past.earlier[id.topic]
	switch {
	case !had.isOwn && o.unread[id.topic] && !isInTrail:
		return origin{offset: start}
	case !had.isOwn:
		return origin{offset: oldest, hasGap: oldest > 0 && (had.isOfTopic || o.isStrict)}
	case had.topicID == "" || topicID == "":
		// The offset may be of an older topic of this name, so it can skip nothing.
		return origin{offset: oldest, wasRead: true, hasGap: oldest > had.offset}
	case had.topicID != topicID:
		return origin{offset: oldest, hasGap: oldest > 0}
	case o.unread[id.topic] && !had.isRecent:
		// The group may have been deleted in order to read again.
		return origin{offset: min(start, had.offset), wasRead: true, hasGap: oldest > had.offset}
	}
	return origin{offset: had.offset, wasRead: true, hasGap: oldest > had.offset}
}

// begin takes the earliest offset of each partition, and returns where each begins.
func (o *origins) begin(earliest offsets, described kadm.TopicDetails) (first positions, findings preflight.Findings) {
	first = positions{}
	var resumed, gapped []partitionID
	for id, oldest := range earliest {
		found := o.of(id, textOfID(described[id.topic].ID), oldest)
		first[id] = kgo.EpochOffset{Epoch: -1, Offset: found.offset}
		if found.hasGap {
			gapped = append(gapped, id)
		} else if found.wasRead {
			resumed = append(resumed, id)
		}
	}
	if len(resumed) > 0 {
		findings.Warn(fmt.Errorf("group %s no longer has its offsets for %s (%s); reading goes on from no later than where it last stood, so records may repeat",
			o.groupName, strings.Join(listByTopic(resumed), " "), whyOffsetsGo))
	}
	if len(gapped) > 0 {
		list := listByTopic(gapped)
		findings.Fail(failure.Stopf("group %s has read before, but has no offsets for %s (%s), and records that it may not have read are gone from there",
			o.groupName, strings.Join(list, " "), whyOffsetsGo).
			WithFix("to go on without them, stop the group and run: %s", resetCommand(o.groupName, list...)))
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
