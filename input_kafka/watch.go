package inputkafka

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
)

const (
	healthPeriod = 3 * time.Second
	// recommitEvery is counted in commit periods.
	recommitEvery = 60
)

// watch notices an outage, which the client would retry in silence, and the
// progress of other members towards the end.
func (m *member) watch(ctx context.Context) error {
	recommittedAt := time.Now()
	for since := time.Now(); failure.Sleep(ctx, healthPeriod) == nil; since = time.Now() {
		if err := m.ping(ctx); err != nil {
			return err
		}
		if err := m.client.Trouble(since); err != nil {
			m.log.Warnf("The Kafka client is retrying after: %v", err)
		}
		owned := m.owned()
		if err := m.refuseRecreated(ctx, owned); err != nil {
			return err
		}
		m.hearLeaders(ctx, owned)
		if time.Since(recommittedAt) >= min(recommitEvery*m.commitPeriod, time.Minute) {
			recommittedAt = time.Now()
			m.recommit(ctx)
		}
		if m.in.StopAtEnd() {
			if err := m.followOthers(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *member) ping(ctx context.Context) error {
	return m.client.Do(ctx, "reaching the brokers", m.client.Ping)
}

func topicsOf(partitions []*partition) (topics []string) {
	for _, p := range partitions {
		topics = append(topics, p.topic)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// describe leaves out what the brokers do not tell; listing offsets reports that.
func (m *member) describe(ctx context.Context, topics []string) (described kadm.TopicDetails) {
	if len(topics) > 0 {
		ctx, cancel := context.WithTimeout(ctx, kafkaclient.RequestTimeout)
		defer cancel()
		described, _ = m.client.Admin.ListTopics(ctx, topics...)
	}
	return described
}

// refuseRecreated stops on a topic that has been replaced under its name. Its
// partitions are dropped, as their offsets would skip records of the new one.
func (m *member) refuseRecreated(ctx context.Context, owned []*partition) (err error) {
	described, none := m.describe(ctx, topicsOf(owned)), kadm.TopicID{}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range owned {
		if now := described[p.topic].ID; now != p.topicID && now != none && p.topicID != none {
			delete(m.partitions, p.partitionID)
			err = failure.Stopf("topic %s was deleted and created again, so records may be missing", p.topic).
				WithFix("restart to read the new topic")
		}
	}
	return err
}

// hearLeaders counts the source as heard only if this member is in the group and
// all of its partitions can be read. Those that can are read on meanwhile.
func (m *member) hearLeaders(ctx context.Context, owned []*partition) {
	ends, err := listOffsets(ctx, m.client, m.client.Admin.ListCommittedOffsets, topicsOf(owned)...)
	unheard := slices.IndexFunc(owned, func(p *partition) bool {
		_, answered := ends[p.partitionID]
		return !answered
	})
	m.mu.Lock()
	m.latest = ends
	if unheard < 0 && m.settled {
		m.heardAt = time.Now()
	}
	m.mu.Unlock()
	if unheard >= 0 && err != nil && ctx.Err() == nil {
		m.in.Retrying("Reading "+owned[unheard].String(), err)
	}
}

func (m *member) followOthers(ctx context.Context) error {
	committed, err := fetchCommitted(ctx, m.client, m.group)
	m.mu.Lock()
	m.others = committed
	for id, offset := range committed {
		m.pass(id, offset)
	}
	m.mu.Unlock()
	m.wake()
	return err
}
