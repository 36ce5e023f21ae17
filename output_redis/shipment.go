package redis

import (
	"context"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/redisclient"
	"github.com/sluice/sluice/internal/rowsink"
)

// scriptBytes is the largest batch that goes inside the script that checks its
// session. Lua doubles the server's work for a row, so a larger one goes in
// transactions, which a failed check aborts.
const scriptBytes = 16 << 10

// transactionKeys spreads the cost of a check in set mode, where so many rows
// keep Redis about as long as runKeys hashes do.
const transactionKeys = 4 * runKeys

// maxRefusals bounds the sends of one batch while the fence keeps changing.
const maxRefusals = 8

// form is how a run of writes is sent.
type form uint8

const (
	unfenced form = iota
	inScript
	inTransaction
)

// shipment is the writes of one batch that go to one server, in one round trip.
type shipment struct {
	writer *writer
	to     server
	of     stream
	form   form
	// runs are those that have not landed, and elsewhere the writes whose keys the node does not have.
	runs      []run
	elsewhere []rowsink.Write

	// call is set from send until its answer.
	call *redisclient.Call
	pass pass
}

// run is writes that are checked together, and then land in one step.
type run struct {
	writes []rowsink.Write
	// check is the script's reply, and commit is the last one.
	check, commit int
}

func (w *writer) newShipment(to server, of stream, writes []rowsink.Write) *shipment {
	s := &shipment{writer: w, to: to, of: of}
	switch {
	case w.fence == nil:
		s.runs = []run{{writes: writes}}
	case to.isNode || to.onlyScripts || sizeOf(writes) <= scriptBytes:
		s.form, s.runs = inScript, splitRuns(writes, runKeys)
	case w.mode == modeSet:
		s.form, s.runs = inTransaction, splitRuns(writes, transactionKeys)
	default:
		s.form, s.runs = inTransaction, splitRuns(writes, runKeys)
	}
	return s
}

func sizeOf(writes []rowsink.Write) (size int) {
	for i := range writes {
		size += len(writes[i].Location[0]) + len(writes[i].Value)
	}
	return size
}

// splitRuns gives one run even for no writes, which then only checks the session.
func splitRuns(writes []rowsink.Write, most int) (runs []run) {
	start, size := 0, 0
	for i := range writes {
		if i-start == most || size >= runBytes {
			runs, start, size = append(runs, run{writes: writes[start:i]}), i, 0
		}
		size += sizeOf(writes[i : i+1])
	}
	return append(runs, run{writes: writes[start:]})
}

func (s *shipment) encode(commands *redisclient.Commands) {
	p := s.writer.newPipeline(commands, s.to)
	for i := range s.runs {
		switch r := &s.runs[i]; s.form {
		case unfenced:
			p.queue(r.writes)
		case inScript:
			s.addScript(p, r)
		case inTransaction:
			s.addTransaction(p, r)
		}
	}
}

// evalChecked starts the next call of a script that has check.lua in it.
func (s *shipment) evalChecked(script string, onlyDeletes bool, rowKeys ...string) []string {
	s.pass.sequence++
	return append(s.to.eval(script, s.of, rowKeys...), s.pass.session, strconv.FormatInt(s.pass.sequence, 10), flag(s.pass.alone), flag(onlyDeletes))
}

func (s *shipment) addScript(p *pipeline, r *run) {
	keys, rows, onlyDeletes := make([]string, len(r.writes)), append(p.args[:0], p.ttlMS), true
	for i := range r.writes {
		write := &r.writes[i]
		keys[i] = write.Location[0]
		switch {
		case write.Action != rowsink.Put:
			rows = append(rows, keys[i], "0")
		case p.isHash:
			first := len(rows) + 2
			rows, onlyDeletes = appendFields(append(rows, keys[i], ""), write.Value), false
			rows[first-1] = strconv.Itoa(len(rows) - first)
		default:
			rows, onlyDeletes = append(rows, keys[i], "1", write.Value), false
		}
	}
	if p.to.asking {
		p.Add("asking")
	}
	r.check = p.AddLong(s.evalChecked(writeScript, onlyDeletes, keys...), rows)
	r.commit, p.args = r.check, rows
}

func (s *shipment) addTransaction(p *pipeline, r *run) {
	p.Add("watch", s.to.tripwire(s.of))
	r.check = p.Add(s.evalChecked(checkScript, false)...)
	p.Add("multi")
	p.inTransaction = true
	p.queue(r.writes)
	r.commit = p.Add("exec")
}

// send returns once the runs are on the wire.
func (s *shipment) send(ctx context.Context, check func() error) (err error) {
	if s.form != unfenced {
		own := s.writer.fence.sessionOf(s.of, s.to)
		own.sending.Lock()
		defer own.sending.Unlock()
		s.pass, err = s.writer.fence.enter(ctx, own, s.to, s.of, len(s.runs))
		if err != nil {
			return s.failed(ctx, err)
		}
	}
	s.call = s.to.wire.SendIf(ctx, check, s.encode)
	return nil
}

// receive waits for the answer to send, and drops the runs up to the first that was refused.
func (s *shipment) receive(ctx context.Context) error {
	if s.call == nil {
		return nil
	}
	replies, err := s.call.Wait(ctx)
	s.call = nil
	for i := 0; err == nil && i < len(replies); i++ {
		err = replies[i].Err
		if s.form == unfenced && s.to.isNode && redisclient.IsRedirect(err) {
			writes := s.runs[0].writes // with ASKING, each has two replies
			s.elsewhere, err = append(s.elsewhere, writes[i/(len(replies)/len(writes))]), nil
		}
	}
	switch {
	case err != nil && s.form != unfenced:
		s.writer.fence.abandon(s.of)
		return s.failed(ctx, err)
	case err != nil:
		return s.failed(ctx, err)
	case s.form == unfenced:
		s.runs = nil
		return nil
	}
	s.pass.leave(!slices.ContainsFunc(s.runs, func(r run) bool { return !replies[r.check].IsList }))
	// A transaction that has passed its check can still be aborted by someone else's late write.
	for ; len(s.runs) > 0 && replies[s.runs[0].check].IsList && replies[s.runs[0].commit].IsList; s.runs = s.runs[1:] {
		for _, row := range replies[s.runs[0].check].Numbers {
			s.elsewhere = append(s.elsewhere, s.runs[0].writes[row])
		}
	}
	return nil
}

func (s *shipment) failed(ctx context.Context, err error) error {
	if s.to.isNode {
		s.writer.client.Cluster().ReloadState(ctx)
	}
	return s.writer.client.Classify(err)
}

func (s *shipment) isUnfinished() bool { return len(s.runs) > 0 || len(s.elsewhere) > 0 }

// deliver sends until every run has landed.
func (s *shipment) deliver(ctx context.Context) error {
	for sends := 0; len(s.runs) > 0; sends++ {
		if sends == maxRefusals {
			return failure.Retryf("the fence at %s on Redis %s was lost or taken %d times during one batch", s.to.fenceKey, s.writer.client.Address, maxRefusals).
				WithFix("if this goes on, raise the server's maxmemory, or give each pipeline that has this key a %s of its own", fieldFenceKey)
		}
		if err := s.send(ctx, func() error { return nil }); err != nil {
			return err
		}
		if err := s.receive(ctx); err != nil {
			return err
		}
	}
	return nil
}

// sideBySide keeps one server from holding up the others.
func sideBySide(shipments []*shipment, work func(*shipment) error) error {
	if len(shipments) == 1 {
		return work(shipments[0])
	}
	var working errgroup.Group
	for _, s := range shipments {
		working.Go(func() error { return work(s) })
	}
	return working.Wait()
}
