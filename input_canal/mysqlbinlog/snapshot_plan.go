package mysqlbinlog

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/mysql/snapshot"
	"github.com/sluice/sluice/internal/tablefilter"
)

// snapshots is the tables whose existing rows are still to be read. As part of
// facts, what it points to is replaced and never modified.
type snapshots struct {
	current *tableProgress
	// waiting only loses its head and gains at its end, so facts share its array.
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

func (p *patterns) filter() (filter tablefilter.Filter, err error) {
	if filter.Include, err = tablefilter.Compile(p.Include); err == nil {
		filter.Exclude, err = tablefilter.Compile(p.Exclude)
	}
	return filter, err
}

func (s *snapshots) isActive() bool { return s.current != nil || len(s.waiting) > 0 }

func (s *snapshots) isLoading(name schema.Name, dialect schema.Dialect) bool {
	return s.current != nil && dialect.Fold(s.current.Table) == dialect.Fold(name)
}

func (s *snapshots) String() string {
	if s.current == nil {
		return fmt.Sprintf("%d tables waiting", len(s.waiting))
	}
	return fmt.Sprintf("%v at %d of about %d rows, %d tables waiting", s.current.Table, s.current.Rows, s.current.Estimate, len(s.waiting))
}

// add queues tables to be read from their start.
func (s *snapshots) add(names []schema.Name) {
	if len(names) == 0 {
		return
	}
	queued := map[schema.Name]bool{}
	for _, name := range s.waiting {
		queued[name] = true
	}
	for _, name := range names {
		if !queued[name] {
			queued[name], s.waiting = true, append(s.waiting, name)
		}
	}
	if s.current != nil && queued[s.current.Table] {
		s.current = nil
	}
}

func (p *place) addSnapshots(names []schema.Name) {
	p.change(func(f *facts) { f.snapshots.add(names) })
}

// followedTables lists the server's tables that the config follows and also accepts.
func (s *session) followedTables(also func(schema.Name) bool) ([]schema.Name, error) {
	names, err := s.conn.Tables()
	return slices.DeleteFunc(names, func(name schema.Name) bool { return !s.follows(name) || !also(name) }), err
}

func (s *session) snapshotAll(p *place) error {
	names, err := s.followedTables(func(schema.Name) bool { return true })
	p.addSnapshots(names)
	return err
}

// noteFollowed queues the tables that the config has gained since it was last run.
func (s *session) noteFollowed(p *place) error {
	before, now := p.snapshots.followed, patternsOf(s.filter)
	if s.server == nil || reflect.DeepEqual(before, now) {
		return nil
	}
	if s.start.kind == fromSnapshot && before != nil {
		old, err := before.filter()
		if err != nil {
			return err
		}
		gained, err := s.followedTables(func(name schema.Name) bool { return !old.Match(name.Database, name.Table) })
		if err != nil {
			return err
		}
		s.log.Infof("The config follows %d tables that it did not, and their existing rows will be read", len(gained))
		p.addSnapshots(gained)
	}
	p.change(func(f *facts) { f.snapshots.followed = now })
	return nil
}

// observeStatement keeps the plan in step with DDL on followed tables.
func (r *reader) observeStatement(statement *schema.Statement, followed []schema.Name) {
	s := &r.place.snapshots
	if !s.isActive() {
		return
	}
	touches := func(name schema.Name) bool {
		name = r.dialect.Fold(name)
		return slices.Contains(statement.Targets, name) ||
			statement.DropsDatabase && slices.Contains(statement.Targets, schema.Name{Database: name.Database})
	}
	loading := s.current != nil && (statement.TargetsUnknown || touches(s.current.Table))
	if loading {
		r.load.spoil()
	}
	// A rename can carry rows that are not yet read to another name.
	if len(statement.Targets) > 1 && (loading || slices.ContainsFunc(s.waiting, touches)) {
		r.place.addSnapshots(followed)
	}
}
