package inputkafka

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/failure"
)

// adopt gives each gained partition an exact position and a lane. A first
// position is committed before anything is read, or a restart would apply
// start_from again and skip what came between.
func (m *member) adopt(ctx context.Context, gained map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	<-m.opened
	topics := slices.Collect(maps.Keys(gained))
	described := m.describe(ctx, topics)
	earliest, listErr := listOffsets(ctx, m.client, m.client.Admin.ListStartOffsets, topics...)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	all, uncommitted := positions{}, offsets{}
	for topic, numbers := range gained {
		for number, offset := range numbers {
			id, position := partitionID{topic, number}, offset.EpochOffset()
			oldest, listed := earliest[id]
			switch {
			case position.Offset >= 0 && position.Offset < oldest:
				return nil, gone(m.group, id, position.Offset)
			case position.Offset < 0 && !listed:
				return nil, errors.Join(failure.Retryf("the start of topic %s partition %d is not known yet", topic, number), listErr)
			case position.Offset < 0:
				uncommitted[id] = oldest
			}
			all[id] = position
		}
	}
	first, findings := m.begin(uncommitted, described)
	if err := findings.Err(); err != nil {
		return nil, err
	}
	findings.LogWarnings(m.log)
	for id, position := range first {
		all[id], gained[id.topic][id.number] = position, kgo.NewOffset().At(position.Offset)
	}
	// Not under ctx: the next rebalance cancels that, and would lose the position.
	if err := m.store(context.WithoutCancel(ctx), first); err != nil {
		return nil, err
	}
	m.mu.Lock()
	for id, position := range all {
		if m.partitions[id] == nil {
			m.partitions[id] = m.newPartition(id, described[id.topic].ID, position)
		}
	}
	m.log.Infof("Group %s gave this member %d partitions, %d of them with no offset; it now has %d", m.group, len(all), len(first), len(m.partitions))
	m.mu.Unlock()
	m.past.addDelivered(m.owned())
	m.past.save()
	m.settle(true)
	return gained, nil
}
