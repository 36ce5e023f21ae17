package inputkafka

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/standby"
)

// groupLease keeps the lease of a member's partitions, which holds while the group confirms
// the member. One that was frozen or cut off would otherwise write old records over those
// of its successor.
type groupLease struct {
	// lasts is less than the session, which the coordinator counts from a later moment.
	lasts         time.Duration
	isHandingOver atomic.Bool

	mu    sync.Mutex // guards all below
	lease *standby.Lease
	// answered is when the last heartbeat that got an answer was sent. A hook cannot see
	// that answer, but the client sends another only after a good one, or in a handover.
	answered time.Time
	// memberID is empty while the member holds nothing.
	memberID string
}

var _ kgo.HookBrokerE2E = (*groupLease)(nil)

func (g *groupLease) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, exchange kgo.BrokerE2E) {
	if key != kmsg.Heartbeat.Int16() {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if deadline := g.answered.Add(g.lasts); deadline.After(g.lease.Deadline()) {
		g.lease.Renew(deadline)
	}
	// In a handover the answer may be a refusal, unless the session cannot have run out.
	sent := time.Now().Add(-exchange.DurationE2E())
	if exchange.Err() == nil && (!g.isHandingOver.Load() || sent.Before(g.lease.Deadline())) {
		g.answered = sent
	}
}

// continuesAs is false if the group has given a member that holds partitions a new ID.
func (g *groupLease) continuesAs(memberID string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.memberID = cmp.Or(g.memberID, memberID)
	return g.memberID == memberID
}

func (g *groupLease) current() *standby.Lease {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.lease
}

func (g *groupLease) joined() { g.current().Renew(time.Now().Add(g.lasts)) }

// reset ends the lease of the partitions held so far, and makes one for those to come.
func (g *groupLease) reset() {
	g.mu.Lock()
	defer g.mu.Unlock()
	unconfirmed := failure.Retryf("the group has not confirmed this member for %v, so another may have the partition", g.lasts.Round(time.Millisecond))
	if g.lease != nil {
		g.lease.End(unconfirmed)
	}
	g.lease, g.answered, g.memberID = standby.NewLapsingLease(unconfirmed), time.Time{}, ""
}

// balancer makes the client report its partitions lost if it was expelled during a
// rebalance. By itself it joins under a new ID, and keeps reading where it had been.
type balancer struct {
	kgo.GroupBalancer
	member *member
}

func (b balancer) ParseSyncAssignment(assignment []byte) (map[string][]int32, error) {
	<-b.member.opened
	if id, _ := b.member.client.GroupMetadata(); !b.member.lease.continuesAs(id) {
		return nil, kerr.UnknownMemberID
	}
	return b.GroupBalancer.ParseSyncAssignment(assignment)
}
