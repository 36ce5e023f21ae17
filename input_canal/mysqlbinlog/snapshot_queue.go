package mysqlbinlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/mysql/snapshot"
	"github.com/sluice/sluice/internal/tablefilter"
)

// snapshotQueue is the tables whose existing rows are still to be read. Steps share
// it, so it and what it points to are replaced and never modified.
type snapshotQueue struct {
	current *tableProgress
	// waiting only loses its head and gains at its end, so copies share its array.
	waiting []schema.Name
	// finished is the table that was completed last. It is not stored.
	finished *tableProgress
	// followed is the config that the tables were chosen under.
	followed    *patterns
	lastRequest int64
}

// tableProgress is how far one table is read.
type tableProgress struct {
	Table schema.Name `json:"table"`
	// Signature is that of the table that the cursors were taken from.
	Signature uint32 `json:"signature,omitempty"`
	// The rows after After, up to and with Last, are still to be read. Later keys
	// are newer than the snapshot, so the binlog has them.
	After snapshot.Cursor `json:"after,omitempty"`
	Last  snapshot.Cursor `json:"last,omitempty"`
	// Walked is set when that range is read.
	Walked bool `json:"walked,omitempty"`
	// Incomplete are keys that the binlog gave to a row without giving all its columns.
	Incomplete []string `json:"incomplete,omitempty"`
	Rows       int64    `json:"rows,omitempty"`
	Estimate   int64    `json:"estimate,omitempty"`
}

func (p *tableProgress) walkTo(to snapshot.Progress) {
	p.After, p.Last, p.Walked = to.After, to.Last, to.Walked
}

type patterns struct {
	Include []string `json:"tables"`
	Exclude []string `json:"exclude_tables"`
}

func patternsOf(filter tablefilter.Filter) *patterns {
	texts := func(list []tablefilter.Pattern) (texts []string) {
		for _, pattern := range list {
			texts = append(texts, pattern.Text)
		}
		return texts
	}
	return &patterns{texts(filter.Include), texts(filter.Exclude)}
}

func (q *snapshotQueue) isActive() bool { return q.current != nil || len(q.waiting) > 0 }

func (q *snapshotQueue) String() string {
	if q.current == nil {
		return fmt.Sprintf("%d tables waiting", len(q.waiting))
	}
	return fmt.Sprintf("%v at %d of about %d rows, %d tables waiting", q.current.Table, q.current.Rows, q.current.Estimate, len(q.waiting))
}

// withTables returns a copy in which tables wait to be read from their start.
func (q snapshotQueue) withTables(names []schema.Name) *snapshotQueue {
	queued := map[schema.Name]bool{}
	for _, name := range q.waiting {
		queued[name] = true
	}
	for _, name := range names {
		if !queued[name] {
			queued[name], q.waiting = true, append(q.waiting, name)
		}
	}
	if q.current != nil && queued[q.current.Table] {
		q.current = nil
	}
	return &q
}

func (q snapshotQueue) withNextTable() *snapshotQueue {
	q.current, q.waiting = &tableProgress{Table: q.waiting[0]}, q.waiting[1:]
	return &q
}

func (q snapshotQueue) withCurrent(progress *tableProgress) *snapshotQueue {
	q.current = progress
	return &q
}

func (q snapshotQueue) withCurrentFinished() *snapshotQueue {
	q.finished, q.current = q.current, nil
	return &q
}

// followedTables lists the server's tables that the config follows and also accepts.
func (s *session) followedTables(also func(schema.Name) bool) ([]schema.Name, error) {
	names, err := s.conn.Tables()
	return slices.DeleteFunc(names, func(name schema.Name) bool { return !s.conf.follows(name) || !also(name) }), err
}

// queueGainedTables queues the tables that the config has gained since it was last run.
func (s *session) queueGainedTables(p *resumePoint) error {
	before, now := p.shared.snapshots.followed, patternsOf(s.conf.filter)
	if s.conf.server == nil || reflect.DeepEqual(before, now) {
		return nil
	}
	var gained []schema.Name
	if s.conf.start.kind == fromSnapshot && before != nil {
		include, err := tablefilter.Compile(before.Include)
		exclude, excludeErr := tablefilter.Compile(before.Exclude)
		if err != nil || excludeErr != nil {
			return cmp.Or(err, excludeErr)
		}
		old := tablefilter.Filter{Include: include, Exclude: exclude}
		gained, err = s.followedTables(func(name schema.Name) bool { return !old.Match(name.Database, name.Table) })
		if err != nil {
			return err
		}
		s.log.Infof("The config follows %d tables that it did not, and their existing rows will be read", len(gained))
	}
	queue := p.shared.snapshots.withTables(gained)
	queue.followed = now
	p.change(func(f *sharedState) { f.snapshots = queue })
	return nil
}

// requestsEntry is written by `connect snapshot` alone. The pipeline reads it,
// and stores with its position the last request that it took up.
const requestsEntry = "snapshot-requests"

type snapshotRequest struct {
	ID     int64         `json:"id"`
	Tables []schema.Name `json:"tables"`
}

// RequestSnapshot works whether or not the pipeline runs.
func (s *source) RequestSnapshot(ctx context.Context, tables []string) (names []string, err error) {
	if s.conf.server == nil {
		return nil, errors.New("a snapshot needs a server, and this input reads files")
	}
	request := snapshotRequest{ID: time.Now().UnixNano()}
	request.Tables, err = s.findTables(ctx, tables)
	if err != nil {
		return nil, err
	}
	store, err := s.conf.checkpoint.View(ctx)
	if err != nil {
		return nil, err
	}
	stored, where, err := viewPoint(ctx, store)
	if err != nil {
		return nil, err
	}
	if stored == nil {
		return nil, fmt.Errorf("no position is stored in %s: run this where the pipeline runs, or for a first start set start_from: snapshot", where)
	}
	for _, name := range request.Tables {
		names = append(names, name.String())
	}
	taken := stored.shared.snapshots.lastRequest
	return names, checkpoint.Update(ctx, store, requestsEntry, inputName, func(requests *[]snapshotRequest) (open []snapshotRequest) {
		request.ID = max(request.ID, taken+1)
		if requests != nil {
			open = slices.DeleteFunc(*requests, func(r snapshotRequest) bool { return r.ID <= taken })
		}
		if len(open) > 0 {
			request.ID = max(request.ID, open[len(open)-1].ID+1)
		}
		return append(open, request)
	})
}

func (s *source) findTables(ctx context.Context, texts []string) ([]schema.Name, error) {
	wanted, err := tablefilter.Compile(texts)
	if err != nil {
		return nil, err
	}
	session, err := s.openSession(ctx)
	if err != nil {
		return nil, err
	}
	defer session.close()
	names, err := session.followedTables(func(name schema.Name) bool {
		return tablefilter.Filter{Include: wanted}.Match(name.Database, name.Table)
	})
	for _, pattern := range wanted {
		if err == nil && !slices.ContainsFunc(names, func(name schema.Name) bool { return pattern.Regexp.MatchString(name.String()) }) {
			err = fmt.Errorf("%s matches no table that the config follows: correct it, or add it to `tables`", pattern.Text)
		}
	}
	return names, err
}

func (s *source) pollRequests(ctx context.Context) error {
	if s.conf.server == nil {
		return nil
	}
	requests, err := checkpoint.Load[[]snapshotRequest](ctx, s.store.entries, requestsEntry, inputName)
	if requests != nil {
		s.requests.Store(requests)
	}
	return err
}
