package inputkafka

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/plugin"
)

// handoverTimeout is how long a revoked partition's batch may take. With the
// commit after it, that stays well within the group's 60 s for a rebalance.
const handoverTimeout = 20 * time.Second

// member is this process in the group. The client sends heartbeats by
// itself, so a stuck output never costs the membership.
type member struct {
	*settings
	baseline
	log       *service.Logger
	in        *plugin.Input
	client    *kafkaclient.Client
	lease     groupLease
	fetchWait time.Duration
	// opened is closed once client is set; callbacks can come sooner.
	opened chan struct{}
	// abort ends the client at once.
	abort context.CancelFunc
	// saver makes each commit. No two overlap from reading the positions until they are
	// committed, so a partition is never committed after it has passed to another member.
	saver checkpoint.Saver

	mu         sync.Mutex // guards all below, and baseline.ends
	partitions map[partitionID]*partition
	// overdue holds revoked partitions whose batch is still out. If one comes
	// back, it is not read until that batch is answered.
	overdue map[partitionID]bool
	// latest and others are the ends of partitions and the group's offsets, as last heard.
	latest, others offsets
	// settled is set while the member has its assignment.
	settled bool

	// heardAt is when every leader last answered.
	heardAt atomic.Pointer[time.Time]

	// Each has room for one signal that something was delivered or assigned.
	wakeReader, wakeTender chan struct{}
}

func join(ctx context.Context, s *settings, found baseline, fetchWait time.Duration, log *service.Logger, in *plugin.Input) (*member, error) {
	m := &member{
		settings: s, baseline: found, fetchWait: fetchWait, log: log, in: in, opened: make(chan struct{}),
		partitions: map[partitionID]*partition{}, overdue: map[partitionID]bool{},
		wakeReader: make(chan struct{}, 1), wakeTender: make(chan struct{}, 1),
	}
	m.lease.lasts = s.sessionTimeout * 2 / 3
	m.lease.reset()
	m.heardAt.Store(new(time.Now()))
	m.saver = checkpoint.Saver{
		Period: s.commitPeriod, OnRetry: m.warnOfCommit, OnStop: in.Stop,
		Write: func(ctx context.Context) error { return m.commit(ctx, m.owned()) },
	}
	_ = m.saver.Save(ctx) // with no partition yet, this only starts the checkpoint's age
	life, abort := context.WithCancel(context.WithoutCancel(ctx))
	options := slices.Concat(fetchOptions(fetchWait), s.topics.options(), []kgo.Opt{
		kgo.WithContext(life), kgo.MetadataMaxAge(s.topicRefresh),
		kgo.ConsumerGroup(s.group), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.SessionTimeout(s.sessionTimeout), kgo.HeartbeatInterval(min(s.sessionTimeout/10, 3*time.Second)),
		kgo.OnPartitionsAssigned(m.assigned), kgo.AdjustFetchOffsetsFn(m.adopt),
		kgo.OnPartitionsRevoked(m.revoked), kgo.OnPartitionsLost(m.lost), kgo.WithHooks(&m.lease),
		kgo.Balancers(balancer{kgo.CooperativeStickyBalancer(), m}),
	})
	if s.instanceID != "" {
		options = append(options, kgo.InstanceID(s.instanceID))
	}
	client, err := s.connection.Open(log, options...)
	if err != nil {
		abort()
		return nil, err
	}
	m.client, m.abort = client, abort
	close(m.opened)
	m.saver.Start(life)
	return m, nil
}

func (m *member) wake() {
	for _, waiter := range [...]chan struct{}{m.wakeReader, m.wakeTender} {
		select {
		case waiter <- struct{}{}:
		default:
		}
	}
}

func (m *member) settle(settled bool) {
	m.mu.Lock()
	m.settled = settled
	if settled {
		m.heardAt.Store(new(time.Now()))
	}
	m.mu.Unlock()
	m.wake()
}

// assigned covers the member that gains nothing, for which adopt is not called.
func (m *member) assigned(_ context.Context, _ *kgo.Client, gained map[string][]int32) {
	m.lease.joined()
	if len(gained) == 0 {
		m.settle(true)
	}
}

func (m *member) revoked(ctx context.Context, _ *kgo.Client, revoked map[string][]int32) {
	if len(revoked) == 0 {
		return
	}
	m.lease.setHandingOver(true)
	defer m.lease.setHandingOver(false)
	released := m.release(ctx, revoked)
	if err := m.saver.Exclusively(func() error { return m.commit(ctx, released) }); err != nil && ctx.Err() == nil {
		m.log.Warnf("The next owner will repeat some records: %v", err)
	}
}

// lost commits nothing, since others may have moved on.
func (m *member) lost(ctx context.Context, _ *kgo.Client, lost map[string][]int32) {
	m.lease.reset()
	m.settle(false)
	m.release(ctx, lost)
}

// release drops what the partitions have queued and waits for their batches in
// flight, so that those do not land after the next owner's writes.
func (m *member) release(ctx context.Context, ids map[string][]int32) (released []*partition) {
	<-m.opened
	m.mu.Lock()
	for topic, numbers := range ids {
		for _, number := range numbers {
			if p := m.partitions[partitionID{topic, number}]; p != nil {
				released = append(released, p)
				delete(m.partitions, p.partitionID)
			}
		}
	}
	m.mu.Unlock()
	m.client.ResumeFetchPartitions(ids)

	ctx, cancel := context.WithTimeout(ctx, handoverTimeout)
	defer cancel()
	var closing sync.WaitGroup
	for _, p := range released {
		closing.Go(func() {
			if errors.Is(p.lane.Close(ctx), context.DeadlineExceeded) {
				m.giveUp(p)
			}
		})
	}
	closing.Wait()
	m.past.addDelivered(released)
	return released
}

func (m *member) giveUp(p *partition) {
	m.log.Warnf("Handing over topic %s partition %d although the output has not answered its last batch for %v", p.topic, p.number, handoverTimeout)
	m.mu.Lock()
	m.overdue[p.partitionID] = true
	m.mu.Unlock()
	go func() {
		_ = p.lane.Close(context.Background())
		m.mu.Lock()
		delete(m.overdue, p.partitionID)
		m.mu.Unlock()
		m.wake()
	}()
}

func (m *member) owned() []*partition {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.partitions))
}

// leave makes the last commit and leaves the group.
func (m *member) leave(ctx context.Context) error {
	defer context.AfterFunc(ctx, m.abort)()
	defer m.past.save()
	m.past.addDelivered(m.owned())
	err := m.saver.Finish(ctx)
	if kafkaclient.IsRebalance(err) {
		err = nil // revoked tries again, and says so if it fails
	}
	if err != nil {
		m.abort()
	}
	m.client.CloseAllowingRebalance()
	m.abort()
	return err
}
