package standby

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/failure"
)

// script is a candidate, its terms and a process. Each bid fails with the next of
// bids, and wins on nil. Every term but the last outlasts its lease.
type script struct {
	bids    []error
	refusal error
	lease   *Lease
	events  []string
}

func (s *script) Bid(context.Context) (Term, error) {
	err := s.bids[0]
	s.bids = s.bids[1:]
	if err != nil {
		return nil, err
	}
	s.lease = NewLease(in(time.Minute), errOverdue)
	return s, nil
}

func (*script) Pause() time.Duration { return time.Second }
func (s *script) Lease() *Lease      { return s.lease }
func (*script) Token() int64         { return 1 }
func (*script) Close() error         { return nil }

func (s *script) Waiting(_ context.Context, cause error) error {
	s.events = append(s.events, fmt.Sprint("waiting: ", cause))
	return s.refusal
}

func (s *script) Lead(term Term) error {
	s.events = append(s.events, "leading")
	if len(s.bids) > 0 {
		<-term.Lease().Context().Done()
	}
	return term.Lease().Context().Err()
}

func (s *script) StepDown(cause error) error {
	s.events = append(s.events, fmt.Sprint("stepping down: ", cause))
	return nil
}

func TestAProcessThatLosesItsLeaseBidsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := &script{bids: []error{errors.New("down"), nil, ErrInUse, nil}}, time.Now()
		require.NoError(t, Run(t.Context(), s, s))
		require.Equal(t, []string{"waiting: down", "leading", "stepping down: overdue", "waiting: " + ErrInUse.Error(), "leading"}, s.events)
		require.Equal(t, time.Minute+2*time.Second, time.Since(start))
	})
}

func TestAStopEndsAnElection(t *testing.T) {
	stop := failure.Stopf("refused")
	for by, s := range map[string]*script{
		"the arbiter": {bids: []error{stop}},
		"the process": {bids: []error{ErrInUse}, refusal: stop},
	} {
		require.ErrorIs(t, Run(t.Context(), s, s), stop, by)
		require.NotContains(t, s.events, "leading", by)
	}
}
