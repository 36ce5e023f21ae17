package sqlwriter

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
)

// maxBindings bounds the cache on a source that keeps making tables.
const maxBindings = 1 << 16

// session is one connection, with what it has learnt of the target.
type session struct {
	*writer
	encoder

	// records is nil until Sluice's own tables are known to exist.
	records map[change.Name]*record
	// tables has nil for one that does not exist.
	tables   map[change.Name]*table
	bindings map[bindingID]*binding
	// lastShapes has, for an id with no shape, the one that was bound last since the last statement.
	lastShapes map[bindingID]*change.Shape
	// schemas are known to exist.
	schemas map[string]bool
	// locked are the ledgers that this connection may write.
	locked map[*ledger]bool
	// crew is nil unless commits have overlapped.
	crew *crew
	// roundTrip is the least time that a query has taken.
	roundTrip time.Duration
	// buffers are the script's, kept from one commit to the next.
	buffers [2][]byte
	members rowReader
	// spareFold is empty, and keeps the memory of the last commit's first table.
	spareFold tableFold
}

func (w *writer) connect(ctx context.Context) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, max(w.timeout, connectTimeout))
	defer cancel()
	server, err := w.target.connect(ctx, w.witness)
	if err != nil {
		return nil, err
	}
	s := &session{writer: w, encoder: encoder{server: server, serverFacts: server.facts(), converts: w.convertsUnfit}, locked: map[*ledger]bool{}, roundTrip: w.timeout}
	s.forgetTables()
	return s, nil
}

func (s *session) forgetTables() {
	s.tables, s.bindings, s.schemas = map[change.Name]*table{}, map[bindingID]*binding{}, map[string]bool{}
	s.lastShapes = map[bindingID]*change.Shape{}
}

// forget follows a change to a table.
func (s *session) forget(name change.Name) {
	if t := s.tables[name]; t != nil {
		t.isOutdated = true
	}
	delete(s.tables, name)
}

func (s *session) query(ctx context.Context, sql string) (results, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	started := time.Now()
	answers, err := s.server.query(ctx, sql)
	s.roundTrip = min(s.roundTrip, time.Since(started))
	return answers, err
}

func (s *session) exec(ctx context.Context, sql string) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	return s.server.exec(ctx, sql)
}

// hasAny reports whether a table has a row for which a condition holds. That may take any time.
func (s *session) hasAny(ctx context.Context, t *table, condition string) (bool, error) {
	answers, err := s.server.query(ctx, "SELECT 1 FROM "+t.quoted+" WHERE "+condition+" LIMIT 1")
	return err == nil && len(answers[0]) > 0, err
}

// describe returns nil if there is none of that name.
func (s *session) describe(ctx context.Context, name change.Name) (*table, error) {
	if t, isKnown := s.tables[name]; isKnown {
		return t, nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	t, err := s.server.describe(ctx, name)
	if err == nil {
		s.tables[name], s.schemas[name.Database] = t, t != nil || s.schemas[name.Database]
	}
	return t, err
}

// resolve completes a name that the setting `table` gave, and spells it as the server does.
func (s *session) resolve(name change.Name) (change.Name, error) {
	if name.Database == "" {
		name.Database = s.defaultSchema
	}
	if name.Database == "" {
		return name, failure.Stopf("the table %s has no database or schema", name.Table).WithFix("write %s as database.table, or name a database in %s", fieldTable, fieldDSN)
	}
	if s.foldsNames {
		name = change.Name{Database: strings.ToLower(name.Database), Table: strings.ToLower(name.Table)}
	}
	if err := errors.Join(s.server.checkName(name.Database), s.server.checkName(name.Table)); err != nil {
		return name, failure.Stopf("the name %v cannot be used: %w", name, err).WithFix("give the table another in %s", fieldTable)
	}
	return change.Name{Database: strings.Clone(name.Database), Table: strings.Clone(name.Table)}, nil
}

// classify makes a stop of what the server will refuse until an operator acts.
func (s *session) classify(err error) error {
	if err == nil || failure.IsClassified(err) || s.faultOf(err) != faultSetup {
		return err
	}
	return failure.Stopf("%w", err).WithFix("correct that in the target; `connect doctor CONFIG` lists the rights that %s lacks", s.user)
}
