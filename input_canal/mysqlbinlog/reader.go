package mysqlbinlog

import (
	"time"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/rows"
	"github.com/sluice/sluice/internal/plugin"
)

const replicaCheckInterval = 30 * time.Second

// reader turns one session's groups into chunks. One goroutine owns it.
type reader struct {
	*session
	in     *plugin.Input
	place  *place
	groups *binlog.Assembler
	out    outbox
	drafts drafts
	plans  plans

	event   binlog.Event
	decoder rows.Decoder
	// done is what an earlier run delivered of the group being emitted.
	done partial
	// shelf has the rows of prepared transactions.
	shelf *binlog.Shelf
	load  loader

	isReady        bool
	replicaChecked time.Time
	// lastCommit is the end of the last transaction read.
	lastCommit binlog.Position
}

func newReader(s *session, t *tracker, in *plugin.Input) (*reader, error) {
	r := &reader{
		session: s, in: in, place: t.place(), plans: newPlans(), replicaChecked: time.Now(),
		out: outbox{ctx: s.ctx, lane: s.lane, tracker: t}, shelf: binlog.NewShelf(s.spillPath),
	}
	if err := s.resume(r.place); err != nil {
		return nil, err
	}
	if s.end.File == "" || s.end.server != s.identity() {
		s.end = serverPosition{s.identity(), s.lastLog()}
	}
	return r, s.noteFollowed(r.place)
}

func (r *reader) run() (err error) {
	r.close() // the queries of the start are over
	if r.groups, err = r.open(r.place.request(), r.wants, r); err != nil {
		return err
	}
	defer r.groups.Close()
	defer r.shelf.Close()
	defer r.load.disconnect()
	for err == nil {
		switch r.acceptRequests(); {
		case !r.isReady:
			err = r.readGroup()
		case r.server != nil && r.place.snapshots.isActive():
			err = r.advanceSnapshot()
		case r.server != nil && r.in.StopAtEnd() && r.place.position.Compare(r.end.Position) >= 0:
			return r.flush()
		default:
			err = r.readGroup()
		}
	}
	// What came before the failure is good.
	if flushErr := r.flush(); isEndOfFiles(err) || failure.ClassOf(flushErr) == failure.Stop {
		return flushErr
	}
	return r.explain(r.place, err)
}

// BeforeWait hands over what there is, so that nothing waits for more to come.
func (r *reader) BeforeWait() error {
	err := r.flush()
	r.waitingSince.Store(time.Now().UnixNano())
	return err
}

func (r *reader) AfterWait() { r.waitingSince.Store(0) }

func (r *reader) readUntil(end binlog.Position) error {
	for r.place.position.Compare(end) < 0 {
		if err := r.readGroup(); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) readGroup() error {
	g, err := r.groups.Next()
	if err != nil {
		return err
	}
	format := r.groups.Format()
	if !hasFormat(g, format) {
		return nil
	}
	if err := r.take(g, format); err != nil {
		return err
	}
	r.plans.trim()
	past := r.stepPast(r.place, g, format)
	past.xa = xaChangeOf(g, r.place)
	r.step(past)
	if g.Kind != binlog.Progress {
		r.lastCommit = g.End
	}
	if len(r.plans.justLost) > 0 {
		if err := r.relearn(); err != nil {
			return err
		}
	}
	if err := r.flushIfFull(); err != nil || r.server != nil {
		return err
	}
	return r.ctx.Err() // files never wait, where it would show
}

func (r *reader) step(s step) {
	r.place.apply(&s)
	if d := r.drafts.open(); d != nil {
		d.steps = append(d.steps, s)
	} else {
		r.out.addStep(s)
	}
}

// noteFacts has the tracker take up the facts once all so far is delivered.
func (r *reader) noteFacts() {
	r.step(step{kind: moved, facts: r.place.facts, position: r.place.position})
}

func (r *reader) take(g *binlog.Group, format binlog.Format) error {
	if !r.isReady {
		if err := r.checkSameFile(r.place, format); err != nil {
			return err
		}
		if err := r.becomeReady(r.ctx, r.in); err != nil {
			return err
		}
		r.isReady = true
	}
	switch g.Kind {
	case binlog.Committed:
		return r.emit(g, g)
	case binlog.Prepared:
		return r.shelf.Put(g)
	case binlog.XACommit, binlog.XARollback:
		return r.settle(g)
	case binlog.Progress:
		if g.Idle {
			return r.recheckReplica()
		}
		if g.Previous != nil && r.server != nil && g.End.Compare(r.lastLog()) > 0 {
			r.recheckRetention()
		}
	}
	return nil
}

// recheckReplica notices a primary that was turned into a silent replica.
func (r *reader) recheckReplica() error {
	if r.variables.LogsReplicaUpdates() || time.Since(r.replicaChecked) < replicaCheckInterval {
		return nil
	}
	conn, err := r.dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	r.replicaChecked = time.Now()
	return conn.CheckReplica(r.host)
}

// recheckRetention runs for each new file, so that the metric follows a new
// setting. A failure leaves the old value, and is no reason to stop reading.
func (r *reader) recheckRetention() {
	conn, err := r.dial()
	if err != nil {
		return
	}
	defer conn.Close()
	if host, err := conn.Host(r.statedRetention); err == nil {
		r.retention.Store(host.Retention)
	}
}
