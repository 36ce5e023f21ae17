package lane

import (
	"cmp"
	"context"

	"github.com/sluice/sluice/internal/failure"
)

// maxCommitBytes leaves room in the window for the next commit to gather meanwhile.
const maxCommitBytes = 16 << 20

// Holder stands for an output that only holds what it acknowledges, until a commit.
type Holder interface {
	// Rewind tells that no batch is in flight, and that the messages from a number on
	// will be sent again, or set aside.
	Rewind(first int64)
}

// Committer makes acknowledged messages count. Their source hears of them only after that.
type Committer[C Chunk] interface {
	Holder
	// Commit takes some of the runs, which begin with message number first, and returns
	// those. The last may be cut short, even to nothing. It takes none if it must wait for more. After a
	// retry it is called again with the same runs, and any other failure ends the lane.
	Commit(ctx context.Context, first int64, runs []Run[C]) (taken []Run[C], err error)
}

// Holder is nil unless the ticket's lane has a Committer.
func (t *Ticket) Holder() Holder { return t.link.holder }

// commits runs one commit after another, beside the lane's deliveries.
type commits[C Chunk] struct {
	Committer[C]
	// running is nil while there is none.
	running chan committed[C]
	// declined is what the last commit was offered, if it took none of that.
	declined, offered extent
	err               error
}

// extent tells one offer from another: the number after its last message, and its count of runs.
type extent struct {
	end  int64
	runs int
}

type committed[C Chunk] struct {
	taken []Run[C]
	err   error
}

// commit takes the result of the last commit, and starts the next. It reports whether one is running.
func (l *Lane[C]) commit() bool {
	c, d := l.commits, l.dealer
	if c == nil {
		return false
	}
	if c.running != nil {
		select {
		case result := <-c.running:
			c.running, c.err, c.declined = nil, result.err, extent{}
			if len(result.taken) == 0 {
				c.declined = c.offered
			}
			d.committed(result.taken)
		default:
			return true
		}
	}
	if c.err != nil {
		l.close()
	}
	if l.closing.Err() != nil {
		return false
	}
	first := d.backlog.head
	runs, end := d.backlog.runsBelow(d.acked, maxCommitBytes)
	c.offered = extent{end, len(runs)}
	if len(runs) == 0 || c.offered == c.declined {
		return false
	}
	running := make(chan committed[C], 1)
	c.running = running
	go func() {
		running <- l.persistCommit(first, runs)
		signal(l.wake)
	}()
	return true
}

func (l *Lane[C]) persistCommit(first int64, runs []Run[C]) (result committed[C]) {
	try := func() (err error) {
		if err := l.lapsed(); err != nil {
			return err
		}
		result.taken, err = l.commits.Commit(l.closing, first, runs)
		if err != nil {
			return cmp.Or(l.lapsed(), err) // to be fenced by the next leader is no reason to stop
		}
		return nil
	}
	err := Persist(l.closing, try(), try, func(cause error) {
		l.totals.retries.Add(1)
		l.config.Observer.Retrying("Committing", cause)
	})
	if err != nil && failure.ClassOf(err) != failure.Retry {
		result.err = &failure.Error{Class: failure.Stop, Err: err}
	} else if err != nil {
		result.err = ErrClosed
	}
	return result
}

// lapsed is a retry while another process may be delivering.
func (l *Lane[C]) lapsed() error {
	if l.lease == nil {
		return nil
	}
	if err := l.lease.Err(); err != nil {
		return failure.Retryf("%w", err)
	}
	return nil
}

// finishCommits commits what came before the lane's end, and returns why it has ended.
func (l *Lane[C]) finishCommits(cause error) error {
	for l.commit() {
		l.exchange()
		<-l.wake
	}
	l.exchange()
	if l.commits != nil && l.commits.err != nil {
		return l.commits.err
	}
	return cause
}
