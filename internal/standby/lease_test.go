package standby

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var errOverdue = errors.New("overdue")

func in(d time.Duration) time.Time { return time.Now().Add(d) }

func TestALeaseEndsUnlessItIsRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lease := NewLease(in(10*time.Second), errOverdue)
		bound, cancel := lease.Bind(t.Context())
		defer cancel(nil)
		for range 5 {
			time.Sleep(9 * time.Second)
			require.NoError(t, lease.Err())
			lease.Renew(in(10 * time.Second))
		}
		renewed := time.Now()
		<-bound.Done()
		require.Equal(t, 10*time.Second, time.Since(renewed))
		require.Equal(t, errOverdue, context.Cause(bound))

		lease.Renew(in(time.Hour))
		lease.End(errors.New("a later cause"))
		require.Equal(t, errOverdue, lease.Err())
	})
}

func TestAPausedProcessDoesNotWaitForTheTimer(t *testing.T) {
	for name, wake := range map[string]func(*Lease){
		"and asks":             func(*Lease) {},
		"and reads an old yes": func(l *Lease) { l.Renew(in(time.Hour)) },
	} {
		synctest.Test(t, func(t *testing.T) {
			lease := NewLease(in(time.Second), errOverdue)
			lease.expiry.Stop()
			time.Sleep(time.Minute)
			wake(lease)
			bound, cancel := lease.Bind(t.Context())
			defer cancel(nil)
			require.Error(t, bound.Err(), name)
			require.Equal(t, errOverdue, lease.Err(), name)
		})
	}
}

func TestALapsedLeaseHoldsAgainUntilItIsEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lease := NewLapsingLease(errOverdue)
		for range 2 {
			require.Equal(t, errOverdue, lease.Err())
			require.NoError(t, lease.Context().Err())
			lease.Renew(in(time.Second))
			require.NoError(t, lease.Err())
			time.Sleep(time.Second)
		}
		lease.End(ErrLeaseLost)
		lease.Renew(in(time.Second))
		require.Equal(t, ErrLeaseLost, lease.Err())
		require.Error(t, lease.Context().Err())
	})
}

func TestNoLeaseHoldsForEver(t *testing.T) {
	var lease *Lease
	bound, cancel := lease.Bind(t.Context())
	defer cancel(nil)
	require.NoError(t, errors.Join(lease.Err(), bound.Err()))
}
