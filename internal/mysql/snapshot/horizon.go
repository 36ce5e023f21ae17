package snapshot

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/server"
)

// What a SELECT sees lies between two positions of the binlog: a floor, which is
// fixed before it starts, and a ceiling, which is asked for after that.

// floor is how far the stream had read at some time.
type floor struct {
	position  binlog.Position
	gtids     *binlog.GTIDSet
	mu        sync.Mutex // guards gtids, which reading changes
	isVisible atomic.Bool
}

// await waits until a SELECT sees all that the stream had read.
func (f *floor) await(ctx context.Context, conn *server.Conn) error {
	if f.isVisible.Load() {
		return nil
	}
	f.mu.Lock()
	gtids := f.gtids
	if gtids != nil {
		gtids = gtids.Clone()
	}
	f.mu.Unlock()
	if err := conn.AwaitVisible(ctx, f.position, gtids); err != nil {
		return err
	}
	f.isVisible.Store(true)
	return nil
}

// ceiling is where the binlog ended at some time.
type ceiling struct {
	position binlog.Position
	asked    time.Time
	number   int64
}

// ceilings asks one question for all who wait for an answer.
type ceilings struct {
	asking    sync.Mutex
	questions atomic.Int64
	latest    atomic.Pointer[ceiling]
}

// raise makes latest the answer to a question that was asked after this call began.
func (c *ceilings) raise(ctx context.Context, pool *server.Pool) error {
	earlier := c.questions.Load()
	c.asking.Lock()
	defer c.asking.Unlock()
	if latest := c.latest.Load(); latest != nil && latest.number > earlier {
		return nil
	}
	return pool.Use(ctx, func(conn *server.Conn) error {
		next := ceiling{number: c.questions.Add(1), asked: time.Now()}
		position, err := conn.End()
		if err == nil {
			next.position = position
			c.latest.Store(&next)
		}
		return err
	})
}
