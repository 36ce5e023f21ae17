package inputkafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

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
	// The client commits the offset after each record.
	var last []*kgo.Record
	for id, position := range moved {
		last = append(last, &kgo.Record{Topic: id.topic, Partition: id.number, LeaderEpoch: position.Epoch, Offset: position.Offset - 1})
	}
	return m.client.Do(ctx, "committing the offsets of group "+m.group, func(ctx context.Context) error {
		return m.client.CommitRecords(ctx, last...)
	})
}
