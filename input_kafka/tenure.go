package inputkafka

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/failure"
)

// tenure knows whether the group still counts this process as a member. One that was
// frozen or cut off would otherwise write old records over those of its successor.
type tenure struct {
	// lasts is less than the session, which the coordinator counts from a later moment.
	lasts time.Duration

	mu sync.Mutex // guards all below
	// confirmed is the last time that the membership is known to have held.
	confirmed time.Time
	// answered is when the last heartbeat that got an answer was sent. A hook cannot see
	// that answer, but the client sends another only after a good one, or in a handover.
	answered      time.Time
	isHandingOver bool
	// memberID is empty while the member holds nothing.
	memberID string
	losses   int
}

// OnBrokerE2E is a hook of the client.
func (t *tenure) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, exchange kgo.BrokerE2E) {
	if key != kmsg.Heartbeat.Int16() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.answered.After(t.confirmed) {
		t.confirmed = t.answered
	}
	// In a handover the answer may be a refusal, unless the session cannot have run out.
	sent := time.Now().Add(-exchange.DurationE2E())
	if exchange.Err() == nil && (!t.isHandingOver || sent.Sub(t.confirmed) < t.lasts) {
		t.answered = sent
	}
}

func (t *tenure) setHandingOver(isHandingOver bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.isHandingOver = isHandingOver
}

// continuesAs is false if the group has given a member that holds partitions a new ID.
func (t *tenure) continuesAs(memberID string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.memberID == "" {
		t.memberID = memberID
	}
	return t.memberID == memberID
}

func (t *tenure) joined() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.confirmed = time.Now()
}

func (t *tenure) lost() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.answered, t.memberID = time.Time{}, ""
	t.losses++
}

// check is for a partition that has just been assigned.
func (t *tenure) check() func() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	losses := t.losses
	return func() error {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.losses == losses && time.Since(t.confirmed) < t.lasts {
			return nil
		}
		return failure.Retryf("the group has not confirmed this member for %v, so another may have the partition", t.lasts.Round(time.Millisecond))
	}
}

// balancer makes the client report its partitions lost if it was expelled during a
// rebalance. By itself it joins under a new ID, and keeps reading where it had been.
type balancer struct {
	kgo.GroupBalancer
	member *member
}

func (b balancer) ParseSyncAssignment(assignment []byte) (map[string][]int32, error) {
	<-b.member.opened
	if id, _ := b.member.client.GroupMetadata(); !b.member.tenure.continuesAs(id) {
		return nil, kerr.UnknownMemberID
	}
	return b.GroupBalancer.ParseSyncAssignment(assignment)
}
