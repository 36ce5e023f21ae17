package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/failure"
)

// Saver copies a source's watermark to where it is kept: on demand, once each
// period, and a last time at the end. Set its fields before the first call.
type Saver struct {
	// Write stores the watermark as it is when Write is called, and may do nothing
	// if that is stored already. Calls never overlap. If they did, one that had read
	// position 7 could finish after one that had read 8, and the checkpoint would go back.
	Write func(context.Context) error
	// Period is the time between two saves. After a failure it may grow to some seconds.
	Period time.Duration
	// Timeout, if set, bounds each Write.
	Timeout time.Duration
	// Poll, if set, runs after each periodic save, to read what else the store holds.
	Poll func(context.Context) error
	// OnRetry is told of a periodic save or poll that failed and may yet succeed.
	// OnStop is told of one that needs an operator. Either may be nil.
	OnRetry, OnStop func(error)

	writing   sync.Mutex
	currentAt atomic.Pointer[time.Time]

	stopTicking context.CancelFunc
	ticking     sync.WaitGroup
}

// Save stores the watermark now, after any save that is under way.
func (s *Saver) Save(ctx context.Context) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.Timeout)
		defer cancel()
	}
	started := time.Now()
	if err := s.Write(ctx); err != nil {
		return err
	}
	s.currentAt.Store(&started)
	return nil
}

// Exclusively runs another write to the same store, while no save does.
func (s *Saver) Exclusively(write func() error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return write()
}

// CurrentAt is when the stored position was last known to be the watermark. It is
// zero before the first save, and never blocks.
func (s *Saver) CurrentAt() time.Time { return *cmp.Or(s.currentAt.Load(), &time.Time{}) }

// Start saves once each period, until ctx ends or Finish is called. After Finish
// it may be called again.
func (s *Saver) Start(ctx context.Context) {
	// Finish ends only the waiting: a write that it cut short could still land after the last one.
	waiting, stop := context.WithCancel(ctx)
	s.stopTicking = stop
	s.ticking.Go(func() {
		pause := failure.NewBackoff()
		for ticks := time.Tick(s.Period); waiting.Err() == nil; {
			select {
			case <-ticks:
			case <-waiting.Done():
				return
			}
			err := s.Save(ctx)
			if s.Poll != nil {
				err = errors.Join(err, s.Poll(ctx))
			}
			if err == nil || ctx.Err() != nil {
				pause.Reset()
				continue
			}
			if isRetry := failure.ClassOf(err) == failure.Retry; isRetry && s.OnRetry != nil {
				s.OnRetry(err)
			} else if !isRetry && s.OnStop != nil {
				s.OnStop(err)
			}
			_ = pause.Wait(waiting, err) // the loop sees that the waiting has ended
		}
	})
}

// Finish ends the periodic saves and makes the last one. It does nothing if Start
// was never called, since there is then no position to store.
func (s *Saver) Finish(ctx context.Context) error {
	if s.stopTicking == nil {
		return nil
	}
	s.stopTicking()
	s.ticking.Wait()
	return s.Save(ctx)
}
