package sqlwriter

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/rowsink"
)

// writer makes one commit at a time, on its session or on one of that session's workers.
//
// Behind an input whose position it keeps, Write only holds a batch, and a ledger commits
// it later. Behind any other, Write commits the batch itself, and it may come again.
type writer struct {
	*settings
	res       *service.Resources
	log       *service.Logger
	skips     *service.MetricCounter
	isInOrder bool
	// witness names a lock by which the source can tell whether the target is its own server.
	witness string

	mu sync.Mutex // guards all below, and is held during a commit
	// session is nil while there is no connection.
	session *session
	// users counts the output and its ledgers. An input stores its last position after the output has closed.
	users int
	// isOnSource is set if the target is the source's own server.
	isOnSource bool
	rest       rest
}

var (
	_ checkpoint.Keeper      = (*writer)(nil)
	_ plugin.Overlapper      = (*writer)(nil)
	_ plugin.RunReader       = (*writer)(nil)
	_ preflight.TableChecker = (*writer)(nil)
	_ preflight.Checker      = (*writer)(nil)
)

func newWriter(conf *service.ParsedConfig, res *service.Resources) (*writer, error) {
	s, err := readSettings(conf, res)
	if err != nil {
		return nil, err
	}
	w := &writer{settings: s, res: res, log: res.Logger(), skips: plugin.NewSkipCounter(res), users: 1, witness: "sluice." + rand.Text()}
	w.isInOrder = rowsink.DependsOnOrder(s.mapping.mapperOrNil(), s.schemaName, s.tableName)
	return w, nil
}

func (*writer) OverlapsBatches() {}
func (*writer) ReadsRuns()       {}

// seesAll reports whether every change comes here as its source made it. Only then is
// a table created before its first row, since a filter may leave out all of them.
func (w *writer) seesAll() bool { return w.mapping == nil && plugin.TakesAllUnchanged(w.res) }

// isOwnTable is true of the state that another pipeline keeps in the source.
func (w *writer) isOwnTable(name change.Name) bool {
	return name.Database == w.stateSchema && strings.HasPrefix(name.Table, "sluice_")
}

func (w *writer) Write(ctx context.Context, batch service.MessageBatch) error {
	turn := plugin.TurnOf(ctx)
	if w.isInOrder {
		if err := turn.Await(ctx); err != nil {
			return err
		}
	}
	spare := spareEntries.Get().(*[]entry)
	entries, err := w.read(batch, *spare)
	if err != nil {
		return err
	}
	if l, isKept := plugin.LedgerOf(ctx, w).(*ledger); isKept {
		*spare = entries
		l.held.add(spare)
		return nil
	}
	if err := turn.AwaitEarlier(ctx); err != nil {
		return err
	}
	return w.writeNow(ctx, entries)
}

// writeNow commits the rows between statements in a transaction each.
func (w *writer) writeNow(ctx context.Context, entries []entry) error {
	for len(entries) > 0 {
		count := 1
		for count < len(entries) && entries[count].goesWith(&entries[0]) {
			count++
		}
		err := w.use(ctx, func(s *session) error {
			c := &commit{session: s, entries: entries[:count]}
			c.reject = func(e *entry, reason error, _ int) error {
				return message.Blame(e.item.Message(), &failure.Error{Class: failure.Reject, Err: reason})
			}
			return c.run(ctx)
		})
		if halt, ok := errors.AsType[*halted](err); ok {
			return message.Blame(halt.entry.item.Message(), halt.error)
		} else if err != nil {
			return err
		}
		entries = entries[count:]
	}
	return nil
}

// use runs work on the connection. After a failure the next gets a new one, which has
// no transaction left over and knows nothing that may be out of date.
func (w *writer) use(ctx context.Context, work func(*session) error) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.session == nil {
		w.session, err = w.connect(ctx)
	}
	if err == nil {
		err = w.session.classify(work(w.session))
	}
	if err != nil {
		w.disconnect()
		return fmt.Errorf("%v: %w", w.target, err)
	}
	return nil
}

func (w *writer) disconnect() {
	if w.session != nil {
		w.session.dismissCrew()
		w.session.server.close()
		w.session = nil
	}
}

func (w *writer) Close(context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.users--
	if w.users == 0 {
		w.disconnect()
	}
	return nil
}
