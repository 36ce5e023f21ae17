package inputdts

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/plugin"
)

var (
	errRevoked  = errors.New("the group is rebalancing")
	errLost     = errors.New("the group no longer counts this process as a member")
	errSilenced = errors.New("the group's coordinator does not answer, so another process may take over")
)

// turn is one assignment of the partition to this process.
type turn struct {
	ctx context.Context
	end context.CancelCauseFunc
	// over is closed when nothing is in flight and the position is saved.
	over chan struct{}

	// lease ends the turn at deadline, before the coordinator would give it to another.
	lease    *time.Timer
	deadline atomic.Pointer[time.Time]
}

func newTurn(ctx context.Context, lasts time.Duration) *turn {
	t := &turn{over: make(chan struct{})}
	t.ctx, t.end = context.WithCancelCause(ctx)
	t.lease = time.AfterFunc(lasts, func() { t.end(errSilenced) })
	t.renew(lasts)
	return t
}

func (t *turn) renew(lasts time.Duration) {
	t.deadline.Store(new(time.Now().Add(lasts)))
	t.lease.Reset(lasts)
}

// isOverdue does not wait for the timer: a process that was paused could hand
// on what it had fetched before that fires.
func (t *turn) isOverdue() bool { return t != nil && time.Now().After(*t.deadline.Load()) }

func (t *turn) check() error {
	if t.isOverdue() {
		return errSilenced
	}
	return nil
}

// membership uses the consumer group only to choose the reader. Its client
// fetches nothing.
type membership struct {
	*source
	ctx  context.Context
	fail context.CancelCauseFunc
	// assigned carries each assignment; nil makes this process a standby.
	assigned chan *turn
	turn     atomic.Pointer[turn]
}

// readAsMember reads whenever the group gives this process the partition.
func (s *source) readAsMember(ctx context.Context, in *plugin.Input, stores stores) error {
	// A standby too should learn at once what is wrong with its settings.
	d, err := s.logIn(ctx)
	if err != nil {
		return err
	}
	d.close()

	m := &membership{source: s, assigned: make(chan *turn)}
	m.ctx, m.fail = context.WithCancelCause(ctx)
	defer m.fail(nil)
	client, err := s.openClient(s.log, m.options()...)
	if err != nil {
		return err
	}
	defer m.leave(client)
	stores[server] = serverStore{s.settings, client}
	for stopStandingBy := func() {}; ; {
		select {
		case <-m.ctx.Done():
			stopStandingBy()
			return context.Cause(m.ctx)
		case t := <-m.assigned:
			stopStandingBy()
			if t == nil {
				stopStandingBy = m.standBy(in, stores)
			} else if err := m.take(t, in, stores); !errors.Is(err, errRevoked) {
				return err
			}
		}
	}
}

func (m *membership) take(t *turn, in *plugin.Input, stores stores) error {
	defer close(t.over)
	in.TakeOver()
	err := m.connectAndRead(t, in, stores)
	// The turn outlasts a silence. Members that passed it round would each look healthy.
	for errors.Is(err, errSilent) && t.ctx.Err() == nil {
		in.Retrying("Reading", err)
		err = m.connectAndRead(t, in, stores)
	}
	if err != nil && t.ctx.Err() != nil {
		return context.Cause(t.ctx)
	}
	return err
}

func (m *membership) connectAndRead(t *turn, in *plugin.Input, stores stores) error {
	d, err := m.connect(t.ctx, m.log)
	if err != nil {
		return err
	}
	defer d.close()
	return m.read(t.ctx, in, d, stores, t)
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
		kgo.OnPartitionsRevoked(func(context.Context, *kgo.Client, partitions) { m.endTurn(errRevoked) }),
		kgo.OnPartitionsLost(func(context.Context, *kgo.Client, partitions) { m.endTurn(errLost) }),
	}
}

func (m *membership) leaseTime() time.Duration { return m.sessionTimeout * 2 / 3 }

func (m *membership) assign(partitions []int32) {
	var t *turn
	if slices.Contains(partitions, 0) {
		t = newTurn(m.ctx, m.leaseTime())
	}
	select {
	case m.assigned <- t:
		m.turn.Store(t)
	case <-m.ctx.Done():
	}
}

// endTurn holds the rebalance up until the next reader can safely start.
func (m *membership) endTurn(cause error) {
	if t := m.turn.Swap(nil); t != nil {
		t.lease.Stop()
		t.end(cause)
		<-t.over
	}
}

// OnBrokerE2E is a hook of the client. The lease counts from when a heartbeat was sent.
func (m *membership) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, exchange kgo.BrokerE2E) {
	if t := m.turn.Load(); t != nil && key == kmsg.Heartbeat.Int16() && exchange.Err() == nil && !t.isOverdue() {
		t.renew(m.leaseTime() - exchange.DurationE2E())
	}
}

// OnGroupManageError is a hook of the client, which would retry in silence.
func (m *membership) OnGroupManageError(err error) {
	m.fail(kafkaclient.Classify("taking part in group "+m.sid, err))
}
