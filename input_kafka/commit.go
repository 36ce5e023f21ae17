package inputkafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/kafkaclient"
)

type positions map[partitionID]kgo.EpochOffset

func (m *member) warnOfCommit(err error) {
	if !kafkaclient.IsRebalance(err) {
		m.log.Warnf("Failed and will retry: %v", err)
	}
}

// recommit commits the positions that have not moved too, since brokers before 2.1
// expire those in an active group. It also notes where the whole group stands.
func (m *member) recommit(ctx context.Context) {
	described := m.describe(ctx, topicsOf(m.owned()))
	err := m.saver.Exclusively(func() error {
		idle := positions{}
		for _, p := range m.owned() {
			// The offset of a deleted topic would skip records of its successor.
			if topic, found := described[p.topic]; found && topic.Err == nil && topic.ID == p.topicID {
				if position := *p.delivered.Load(); position.Offset == p.committed {
					idle[p.partitionID] = position
				}
			}
		}
		return m.store(ctx, idle)
	})
	if err != nil && ctx.Err() == nil {
		m.warnOfCommit(err)
	}

	// Topics come first: a new topic's ID must never go with the old one's offsets.
	described = m.describe(ctx, m.past.topics(m.topics))
	committed, _ := fetchCommitted(ctx, m.client, m.group) // the next round tries again
	m.past.addCommitted(described, committed)
	m.past.save()
}

// commit stores the positions that have moved. Only the saver calls it.
func (m *member) commit(ctx context.Context, partitions []*partition) error {
	moved := positions{}
	for _, p := range partitions {
		if position := *p.delivered.Load(); position.Offset != p.committed {
			moved[p.partitionID] = position
		}
	}
	if err := m.store(ctx, moved); err != nil {
		return err
	}
	for _, p := range partitions {
		if position, ok := moved[p.partitionID]; ok {
			p.committed = position.Offset
		}
	}
	return nil
}

func (m *member) store(ctx context.Context, moved positions) error {
	if len(moved) == 0 {
		return nil
	}
	return m.client.Do(ctx, "committing the offsets of group "+m.group, func(ctx context.Context) (result error) {
		m.client.CommitOffsetsSync(ctx, moved.byTopic(), func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
			if err != nil {
				result = err
				return
			}
			for _, topic := range response.Topics {
				for _, partition := range topic.Partitions {
					result = cmp.Or(result, kerr.ErrorForCode(partition.ErrorCode))
				}
			}
		})
		return result
	})
}

func (p positions) byTopic() map[string]map[int32]kgo.EpochOffset {
	topics := map[string]map[int32]kgo.EpochOffset{}
	for id, position := range p {
		if topics[id.topic] == nil {
			topics[id.topic] = map[int32]kgo.EpochOffset{}
		}
		topics[id.topic][id.number] = position
	}
	return topics
}
