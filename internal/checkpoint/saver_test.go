package checkpoint_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
)

func TestSaverSavesEachPeriodAndAtTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var writes atomic.Int32
		s := checkpoint.Saver{Period: time.Second, Write: func(context.Context) error {
			writes.Add(1)
			return nil
		}}
		require.NoError(t, s.Finish(t.Context()))
		assert.Zero(t, s.CurrentAt(), "nothing is saved before the start")

		s.Start(t.Context())
		time.Sleep(3500 * time.Millisecond)
		assert.Equal(t, 500*time.Millisecond, time.Since(s.CurrentAt()))
		require.NoError(t, s.Finish(t.Context()))
		time.Sleep(time.Minute)
		assert.EqualValues(t, 4, writes.Load())
	})
}

func TestSaverFinishesTheSaveUnderWayFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var results []error
		s := checkpoint.Saver{Period: time.Second, Timeout: 4 * time.Second, Write: func(ctx context.Context) error {
			<-ctx.Done()
			results = append(results, ctx.Err())
			return ctx.Err()
		}}
		start := time.Now()
		s.Start(t.Context())
		time.Sleep(2 * time.Second)
		require.Error(t, s.Finish(t.Context()))
		assert.Equal(t, []error{context.DeadlineExceeded, context.DeadlineExceeded}, results)
		assert.Equal(t, 9*time.Second, time.Since(start))
		assert.Zero(t, s.CurrentAt())
	})
}

func TestSaverReportsFailuresByClass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outage, damage := errors.New("down"), failure.Stopf("damaged")
		results := make(chan error, 3)
		results <- outage
		results <- damage
		close(results)
		var retried, stopped []error
		s := checkpoint.Saver{
			Period:  time.Second,
			Write:   func(context.Context) error { return <-results },
			OnRetry: func(err error) { retried = append(retried, err) },
			OnStop:  func(err error) { stopped = append(stopped, err) },
		}
		s.Start(t.Context())
		time.Sleep(time.Minute)
		require.NoError(t, s.Finish(t.Context()))
		assert.Equal(t, []error{outage}, retried)
		assert.Equal(t, []error{damage}, stopped)
	})
}
