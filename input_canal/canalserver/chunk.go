package canalserver

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/status"
)

// progress is how far delivery has got with the batches of one connection.
// Batch ids mean nothing on the next, which has a progress of its own.
type progress struct {
	delivered atomic.Int64
	moved     chan struct{}
	report    *report
	// committed is the source's, for a chunk with marks.
	committed *cursor
}

// chunk is a run of changes.
type chunk struct {
	message.Changes
	progress *progress
	// completes is the newest canal batch that has no change after this chunk, or 0.
	completes int64
	// These are set only if an output keeps the position.
	isKept, endsInTransaction bool
	marks                     []mark
}

func (c *chunk) Delivered(n int) {
	if n > 0 {
		c.progress.report.delivered(c.Position(n - 1))
	}
	if c.isKept {
		c.progress.committed.follow(c, n)
	}
	if n < c.Len() {
		return
	}
	c.RecycleIfUnshared()
	if c.completes == 0 {
		return
	}
	c.progress.delivered.Store(c.completes)
	select {
	case c.progress.moved <- struct{}{}:
	default:
	}
}

// original is what canal sent for a change that cannot be decoded: a row with
// canal's own strings, or else the whole entry.
type original struct {
	Op       string             `json:"op,omitempty"`
	Database string             `json:"database"`
	Table    string             `json:"table"`
	Before   map[string]*string `json:"before,omitempty"`
	After    map[string]*string `json:"after,omitempty"`
	Entry    []byte             `json:"entry_base64,omitempty"`
}

func stringsOf(image []cell) map[string]*string {
	row := make(map[string]*string, len(image))
	for _, c := range image {
		row[string(c.name)] = nil
		if !c.isNull {
			row[string(c.name)] = new(string(c.value))
		}
	}
	return row
}

// rejected is the chunk of one original.
type rejected struct {
	body                      []byte
	database, table, position string
}

func (*rejected) Len() int              { return 1 }
func (r *rejected) Size() int           { return len(r.body) }
func (r *rejected) Position(int) string { return r.position }
func (*rejected) Delivered(int)         {}

func (r *rejected) Message(ctx context.Context, _ int) *service.Message {
	msg := service.NewMessage(r.body)
	msg.MetaSetMut(change.MetaDatabase, r.database)
	msg.MetaSetMut(change.MetaTable, r.table)
	return msg.WithContext(ctx)
}

// report is what a source tells of itself, across its connections.
type report struct {
	mu       sync.Mutex
	position string
	// answered is when the server last answered a fetch, and so had taken the acks
	// before it. due is when the open fetch's answer is late, and otherwise zero.
	answered, due time.Time
}

func (r *report) delivered(position string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.position = position
}

// await lasts until done, which tells whether the answer came. The server may
// rightly hold the fetch for patience.
func (r *report) await(patience time.Duration) (done func(answered bool)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.due = time.Now().Add(patience)
	return func(answered bool) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.due = time.Time{}
		if answered {
			r.answered = time.Now()
		}
	}
}

func (r *report) State() status.Source {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := status.Source{Position: r.position, StoredAt: r.answered, WaitingSince: r.due}
	if now := time.Now(); r.due.After(now) {
		state.WaitingSince = now
	}
	return state
}
