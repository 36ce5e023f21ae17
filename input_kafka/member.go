package inputkafka

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/plugin"
)

// handoverTimeout is how long a revoked partition's batch may take. With the
// commit after it, that stays well within the group's 60 s for a rebalance.
const handoverTimeout = 20 * time.Second

// member is this process in the group. The client sends heartbeats by
// itself, so a stuck output never costs the membership.
type member struct {
	*baseline
	in        *plugin.Input
	client    *kafkaclient.Client
	lease     groupLease
	sizer     fetchSizer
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
	heardAt time.Time

	// Each has room for one signal that something was delivered or assigned.
	wakeReader, wakeTender chan struct{}
}

func join(ctx context.Context, found *baseline, fetchWait time.Duration, in *plugin.Input) (*member, error) {
	m := &member{
		baseline: found, fetchWait: fetchWait, in: in, heardAt: time.Now(), opened: make(chan struct{}),
		partitions: map[partitionID]*partition{}, overdue: map[partitionID]bool{},
		wakeReader: make(chan struct{}, 1), wakeTender: make(chan struct{}, 1),
	}
	m.lease.lasts = m.sessionTimeout * 2 / 3
	m.lease.reset()
	m.saver = checkpoint.Saver{
		Period: m.commitPeriod, OnRetry: m.warnOfCommit, OnStop: in.Stop,
		Write: func(ctx context.Context) error { return m.commit(ctx, m.owned()) },
	}
	_ = m.saver.Save(ctx) // with no partition yet, this only starts the checkpoint's age
	life, abort := context.WithCancel(context.WithoutCancel(ctx))
	options := slices.Concat(fetchOptions(fetchWait), m.topics.options(), []kgo.Opt{
		kgo.WithContext(life), kgo.MetadataMaxAge(m.topicRefresh), kgo.FetchMaxBytes(firstFetchBytes),
		kgo.ConsumerGroup(m.group), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.SessionTimeout(m.sessionTimeout), kgo.HeartbeatInterval(min(m.sessionTimeout/10, 3*time.Second)),
		kgo.OnPartitionsAssigned(m.assigned), kgo.AdjustFetchOffsetsFn(m.adopt),
		kgo.OnPartitionsRevoked(m.revoked), kgo.OnPartitionsLost(m.lost), kgo.WithHooks(&m.lease, &m.sizer),
		kgo.Balancers(balancer{kgo.CooperativeStickyBalancer(), m}),
	})
	if m.instanceID != "" {
		options = append(options, kgo.InstanceID(m.instanceID))
	}
	client, err := m.connection.Open(m.log, options...)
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
		m.heardAt = time.Now()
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
				return nil, errors.Join(failure.Retryf("the start of %v is not known yet", id), listErr)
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
			m.partitions[id] = m.newPartition(id, described[id.topic], position)
		}
	}
	m.log.Infof("Group %s gave this member %d partitions, %d of them with no offset; it now has %d", m.group, len(all), len(first), len(m.partitions))
	m.mu.Unlock()
	m.past.addDelivered(m.owned())
	m.past.save()
	m.settle(true)
	return gained, nil
}

func (m *member) revoked(ctx context.Context, _ *kgo.Client, revoked map[string][]int32) {
	if len(revoked) == 0 {
		return
	}
	m.lease.isHandingOver.Store(true)
	defer m.lease.isHandingOver.Store(false)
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
	m.log.Warnf("Handing over %v although the output has not answered its last batch for %v", p.partitionID, handoverTimeout)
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
