package inputdts

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/standby"
)

var (
	errRevoked  = errors.New("the group is rebalancing")
	errLost     = errors.New("the group no longer counts this process as a member")
	errSilenced = errors.New("the group's coordinator does not answer, so another process may take over")
)

// assignment is this process's role from one rebalance to the next.
type assignment struct {
	// lease runs out before the coordinator would give the partition to another. A standby has none.
	lease *standby.Lease
	// ctx ends with the lease, and also at a rebalance, when the batch in flight may still be written.
	ctx context.Context
	end context.CancelCauseFunc
	// over is closed when nothing is in flight and the position is saved.
	over chan struct{}
}

// membership uses the consumer group only to choose the reader. Its client
// fetches nothing.
type membership struct {
	*source
	ctx      context.Context
	fail     context.CancelCauseFunc
	assigned chan *assignment
	current  atomic.Pointer[assignment]
}

var (
	_ kgo.HookBrokerE2E        = (*membership)(nil)
	_ kgo.HookGroupManageError = (*membership)(nil)
)

// readAsMember reads whenever the group gives this process the partition.
func (s *source) readAsMember(ctx context.Context, in *plugin.Input) error {
	// A standby too should learn at once what is wrong with its settings.
	d, err := s.logIn(ctx)
	if err != nil {
		return err
	}
	d.client.Close()

	m := &membership{source: s, assigned: make(chan *assignment)}
	m.ctx, m.fail = context.WithCancelCause(ctx)
	defer m.fail(nil)
	client, err := s.openClient(s.log, m.options()...)
	if err != nil {
		return err
	}
	defer m.leave(client)
	s.server.backend = serverStore{s.settings, client}
	for {
		select {
		case <-m.ctx.Done():
			return context.Cause(m.ctx)
		case a := <-m.assigned:
			if a.lease == nil {
				m.standBy(a, in)
			} else if err := m.lead(a, in); !errors.Is(err, errRevoked) {
				return err
			}
		}
	}
}

func (m *membership) lead(a *assignment, in *plugin.Input) error {
	defer close(a.over)
	in.TakeOver()
	for {
		d, err := m.connect(a.ctx, m.log)
		if err == nil {
			err = m.read(a.ctx, in, d, a.lease)
			d.client.Close()
		}
		if err != nil && a.ctx.Err() != nil {
			return context.Cause(a.ctx)
		}
		// The assignment outlasts a silence. Members that passed it round would each look healthy.
		if !errors.Is(err, errSilent) {
			return err
		}
		in.Retrying("Reading", err)
	}
}

func (m *membership) leave(client *kafkaclient.Client) {
	m.fail(nil)
	ctx, cancel := context.WithTimeout(context.Background(), stepTimeout)
	defer cancel()
	_ = client.LeaveGroupContext(ctx) // or else the session times out
	client.Close()
}

func (m *membership) options() []kgo.Opt {
	type partitions = map[string][]int32
	type offsets = map[string]map[int32]kgo.Offset
	return []kgo.Opt{
		kgo.ConsumerGroup(m.sid), kgo.ConsumeTopics(m.topic), kgo.Balancers(kgo.RangeBalancer()), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(m.sessionTimeout), kgo.HeartbeatInterval(m.sessionTimeout / 10), kgo.WithHooks(m),
		kgo.AdjustFetchOffsetsFn(func(context.Context, offsets) (offsets, error) { return offsets{}, nil }),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned partitions) { m.assign(assigned[m.topic]) }),
		kgo.OnPartitionsRevoked(func(context.Context, *kgo.Client, partitions) { m.revoke(errRevoked) }),
		kgo.OnPartitionsLost(func(context.Context, *kgo.Client, partitions) { m.revoke(errLost) }),
	}
}

func (m *membership) leaseTime() time.Duration { return m.sessionTimeout * 2 / 3 }

func (m *membership) assign(partitions []int32) {
	m.revoke(errRevoked)
	a := &assignment{over: make(chan struct{})}
	if slices.Contains(partitions, 0) {
		a.lease = standby.NewLease(time.Now().Add(m.leaseTime()), errSilenced)
	}
	a.ctx, a.end = a.lease.Bind(m.ctx)
	select {
	case m.assigned <- a:
		m.current.Store(a)
	case <-m.ctx.Done():
	}
}

// revoke holds the rebalance up until the next reader can safely start.
func (m *membership) revoke(cause error) {
	if a := m.current.Swap(nil); a != nil {
		a.end(cause)
		<-a.over
	}
}

// OnBrokerE2E renews the lease, from when a heartbeat was sent.
func (m *membership) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, exchange kgo.BrokerE2E) {
	if a := m.current.Load(); a != nil && a.lease != nil && key == kmsg.Heartbeat.Int16() && exchange.Err() == nil {
		a.lease.Renew(time.Now().Add(m.leaseTime() - exchange.DurationE2E()))
	}
}

// OnGroupManageError ends the membership, since the client would retry in silence.
func (m *membership) OnGroupManageError(err error) {
	m.fail(kafkaclient.Classify("taking part in group "+m.sid, err))
}

// standBy follows the reader's position if only the server has it, since a
// switch of the DStore can empty that store.
func (m *membership) standBy(a *assignment, in *plugin.Input) {
	defer close(a.over)
	m.log.Info("Standing by: another member of the group is reading")
	in.StandBy()
	m.watchdog.reset()
	for m.reliesOnServer() && a.ctx.Err() == nil {
		m.follow(a.ctx)
		_ = failure.Sleep(a.ctx, min(m.checkpointPeriod, time.Second)) // the loop sees the context end
	}
}

// follow copies the position to the local file too, so that a stop at a gap
// outlasts a restart.
func (m *membership) follow(ctx context.Context) {
	// The group's own heartbeats tell of a server that is out of reach.
	stored, _ := m.load(ctx, m.server)
	if stored == nil {
		return
	}
	// What this machine knows of the same second may be more exact.
	known, _, _ := m.knownPosition(ctx)
	if known.safeSeconds() == stored.safeSeconds() {
		return
	}
	m.followed = *stored
	if err := m.file.save(ctx, *stored); err != nil {
		m.saveFailures.Incr(1, m.file.label)
		m.log.Warnf("The reader's position could not be stored in %s: %v", m.file, err)
	}
}
