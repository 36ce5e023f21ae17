package redis

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/failure"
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

// applyFenced writes each stream's part of a batch. There are several only where
// an output's batching has merged partitions.
func (w *writer) applyFenced(ctx context.Context, writes []rowsink.Write) error {
	for len(writes) > 0 {
		from, count := partitionOf(writes[0].Message), len(writes)
		if from.topic != "" {
			if other := slices.IndexFunc(writes, func(write rowsink.Write) bool { return partitionOf(write.Message) != from }); other > 0 {
				count = other
			}
		}
		if err := w.applyStream(ctx, w.fence.streamOf(from), writes[:count]); err != nil {
			return err
		}
		writes = writes[count:]
	}
	return nil
}

func (w *writer) applyStream(ctx context.Context, of stream, writes []rowsink.Write) error {
	if cluster := w.client.Cluster(); cluster != nil {
		return w.applyToCluster(ctx, cluster, of, writes)
	}
	size := 0
	for i := 0; i < len(writes) && size <= scriptBytes; i++ {
		size += sizeOf(&writes[i])
	}
	add, most := w.asTransaction, runKeys
	if size <= scriptBytes {
		add = w.asScript
	} else if w.mode == modeSet {
		most = transactionKeys
	}
	elsewhere, err := w.send(ctx, server{client: w.client.Redis(), fenceKey: w.fence.key}, of, add, splitRuns(writes, most))
	if len(elsewhere) > 0 {
		return w.fence.explain(errSharded)
	}
	return err
}

func (w *writer) sendScripts(ctx context.Context, s server, of stream, writes []rowsink.Write) (elsewhere []rowsink.Write, err error) {
	return w.send(ctx, s, of, w.asScript, splitRuns(writes, runKeys))
}

func sizeOf(write *rowsink.Write) int { return len(write.Location[0]) + len(write.Value) }

// run is writes that are checked together, and then land in one step.
type run struct {
	writes []rowsink.Write
	// check is the script's reply, and commit is EXEC's if there is a transaction.
	check, commit *redis.Cmd
}

// splitRuns gives one run even for no writes, which then only checks the session.
func splitRuns(writes []rowsink.Write, most int) (runs []run) {
	start, size := 0, 0
	for i := range writes {
		if i-start == most || size >= runBytes {
			runs, start, size = append(runs, run{writes: writes[start:i]}), i, 0
		}
		size += sizeOf(&writes[i])
	}
	return append(runs, run{writes: writes[start:]})
}

// form adds a run's commands to a pipeline.
type form func(*pipeline, server, stream, pass, *run)

// evalChecked starts a call of a script that has check.lua in it.
func (s server) evalChecked(script string, of stream, p pass, onlyDeletes bool, rowKeys ...any) []any {
	p.sequence++
	return append(s.eval(script, of, p.session, rowKeys...), p.number, p.sequence, p.alone, onlyDeletes)
}

func (w *writer) asScript(commands *pipeline, s server, of stream, p pass, r *run) {
	keys, rows, onlyDeletes := make([]any, len(r.writes)), append(make([]any, 0, 1+3*len(r.writes)), commands.ttlMS), true
	for i := range r.writes {
		write := &r.writes[i]
		keys[i] = &write.Location[0]
		switch {
		case write.Action != rowsink.Put:
			rows = append(rows, keys[i], 0)
		case w.mode == modeHash:
			fields := hashFields(write.Value)
			rows, onlyDeletes = appendTexts(append(rows, keys[i], len(fields)), fields), false
		default:
			rows, onlyDeletes = append(rows, keys[i], 1, &write.Value), false
		}
	}
	if s.asking {
		commands.add("asking")
	}
	r.check = commands.add(append(s.evalChecked(writeScript, of, p, onlyDeletes, keys...), rows...)...)
}

func (w *writer) asTransaction(commands *pipeline, s server, of stream, p pass, r *run) {
	commands.add("watch", s.tripwire(of))
	r.check = commands.add(s.evalChecked(checkScript, of, p, false)...)
	commands.add("multi")
	commands.inTransaction = true
	w.queue(commands, r.writes)
	r.commit = commands.add("exec")
}

// send writes to one server in one round trip, and again from the first run that
// was refused. It returns the writes whose keys the node does not have.
func (w *writer) send(ctx context.Context, s server, of stream, add form, runs []run) (elsewhere []rowsink.Write, err error) {
	stored, _ := w.fence.sessions.LoadOrStore(sessionKey{of, s.fenceKey}, &session{})
	own := stored.(*session)
	for range maxRefusals {
		p, err := w.fence.enter(ctx, own, s, of)
		if err != nil {
			return nil, err
		}
		commands := w.newPipeline(ctx, s.client)
		for i := range runs {
			add(commands, s, of, p, &runs[i])
		}
		err = commands.send()
		own.leave(p, err == nil && !slices.ContainsFunc(runs, run.wasRefused))
		if err != nil {
			w.fence.abandon(of)
			return nil, w.client.Classify(err)
		}
		for ; len(runs) > 0 && runs[0].landed(); runs = runs[1:] {
			rows, _ := runs[0].check.Int64Slice()
			for _, row := range rows {
				elsewhere = append(elsewhere, runs[0].writes[row])
			}
		}
		if len(runs) == 0 {
			return elsewhere, nil
		}
	}
	return nil, failure.Retryf("the fence at %s on Redis %s was lost or taken %d times during one batch", s.fenceKey, w.client.Address, maxRefusals).
		WithFix("if this goes on, raise the server's maxmemory, or give each pipeline that has this key a %s of its own", fieldFenceKey)
}

func (r run) wasRefused() bool {
	_, passed := r.check.Val().([]any)
	return !passed
}

// landed is false also for a transaction that someone else's late write aborted.
func (r run) landed() bool { return !r.wasRefused() && (r.commit == nil || r.commit.Err() == nil) }
