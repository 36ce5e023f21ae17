package sqlwriter

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/preflight"
)

// Check implements preflight.Checker.
func (w *writer) Check(ctx context.Context) (findings preflight.Findings) {
	findings.Fail(w.use(ctx, func(s *session) error {
		if err := s.server.checkWritable(ctx); err != nil {
			return err
		}
		missing, err := s.missingState(ctx)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(stateColumns)) {
			err := s.checkRights(ctx, change.Name{Database: s.stateSchema, Table: name}, !slices.Contains(missing, name))
			if err != nil {
				findings.Fail(fmt.Errorf("positions cannot be stored: %w, or set %s to a schema that it may write", err, fieldStateSchema))
				break
			}
		}
		return nil
	}))
	return findings
}

// CheckTables implements preflight.TableChecker.
func (w *writer) CheckTables(ctx context.Context, source preflight.Source) (findings preflight.Findings) {
	err := w.use(ctx, func(s *session) error {
		missing, err := s.missingState(ctx)
		if err == nil && len(missing) == 0 {
			err = s.loadRecords(ctx)
		}
		if err == nil && source.Ask != nil && !s.isPostgres {
			answers, _ := source.Ask(witnessSQL(w.witness)) // the input's own checks tell of a failure
			w.isOnSource = len(answers) > 0 && answers[0][0] == "1"
		}
		for i := 0; err == nil && i < len(source.Tables); i++ {
			if fault := s.classify(s.checkTable(ctx, source.Tables[i], source.IsExact, &findings)); failure.ClassOf(fault) == failure.Stop {
				findings.Fail(fault)
			} else {
				err = fault
			}
		}
		return err
	})
	if len(w.Check(ctx)) == 0 { // or else that has said it
		findings.Fail(err)
	}
	return findings
}

func (s *session) checkTable(ctx context.Context, shape *change.Shape, isExact bool, findings *preflight.Findings) error {
	from := change.Name{Database: shape.Database, Table: shape.Name}
	target := s.targetOfName(from, nil)
	if target.Table == "" || s.isOwnTable(from) || s.shadows.Has(from.Table) {
		return nil
	}
	name, err := s.resolve(target)
	if err != nil {
		return err
	}
	if s.isOnSource && name == from {
		return errSameTable(from)
	}
	t, err := s.describe(ctx, name)
	if err != nil {
		return cmp.Or(s.checkRights(ctx, name, false), err)
	}
	if t != nil || s.seesAll() {
		if err := s.checkRights(ctx, name, t != nil); err != nil {
			return err
		}
	}
	if t != nil && t.isLinked && !s.mayRelax {
		findings.Warn(failure.Stopf("%v has to do with a foreign key, which stops a snapshot, or any row that comes before its parent", name).WithFix("%s", s.relaxFix()))
	}
	if !s.seesAll() {
		return nil
	}
	c := &commit{session: s, isExact: isExact}
	if t == nil {
		_, err := c.creation(ctx, name, source{Name: from}, shape, false)
		return err
	}
	_, err = c.newBinding(&route{routeID: routeID{source: from}, shape: shape, isTyped: true}, t)
	if err != nil && s.records[name] != nil {
		findings.Warn(fmt.Errorf("unless DDL that the pipeline has yet to read changes that, %w", err))
		return nil
	}
	return err
}

// checkRights takes whether the table exists.
func (s *session) checkRights(ctx context.Context, name change.Name, exists bool) error {
	grant, err := s.server.missingGrant(ctx, name, exists)
	if grant == "" || err != nil {
		return err
	}
	action := "write"
	if !exists {
		action = "create"
	}
	return failure.Stopf("%s may not %s tables in %s", s.user, action, name.Database).WithFix("%s", grant)
}

func (m *mysqlServer) checkWritable(ctx context.Context) error {
	answers, err := m.query(ctx, "SELECT @@read_only")
	if err == nil && answers[0][0][0] != "0" && answers[0][0][0] != "OFF" {
		return errReadOnly
	}
	return err
}

var errReadOnly = failure.Retryf("the server is read-only").WithFix("point %s at the primary", fieldDSN)

// missingGrant has the server prepare statements, at which it checks rights whatever roles and patterns they come from.
func (m *mysqlServer) missingGrant(ctx context.Context, name change.Name, exists bool) (string, error) {
	table := quoteTable(m, name)
	statements := []string{"DELETE FROM " + table, "SELECT * FROM " + table, "INSERT INTO " + table + " () VALUES ()"}
	if !exists {
		statements = append(statements, "CREATE TABLE "+table+" (id INT PRIMARY KEY)")
	} else if t, err := m.describe(ctx, name); err != nil {
		return "", err
	} else if t != nil {
		statements = append(statements, fmt.Sprintf("UPDATE %s SET %s = DEFAULT", table, t.columns[0].quoted))
	}
	for _, statement := range statements {
		if err := m.exec(ctx, "PREPARE sluice FROM "+literal(m, statement)); isDenied(err) {
			return fmt.Sprintf("GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, INDEX ON %s.* TO %s", m.quote(name.Database), m.user), nil
		} else if err != nil && m.faultOf(err) == faultPassing {
			return "", err
		}
	}
	return "", nil
}

func (p *postgresServer) checkWritable(ctx context.Context) error {
	answers, err := p.query(ctx, "SELECT current_setting('transaction_read_only')")
	if err == nil && answers[0][0][0] == "on" {
		return errReadOnly
	}
	return err
}

func (p *postgresServer) missingGrant(ctx context.Context, name change.Name, exists bool) (string, error) {
	schema, table := literal(p, name.Database), literal(p, quoteTable(p, name))
	sql := fmt.Sprintf(`SELECT CASE
  WHEN NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = %[1]s) THEN CASE WHEN NOT has_database_privilege(current_database(), 'CREATE')
    THEN format('GRANT CREATE ON DATABASE %%I TO %%I', current_database(), current_user) END
  WHEN NOT (SELECT has_schema_privilege(oid, 'USAGE') AND (%[3]t OR has_schema_privilege(oid, 'CREATE')) FROM pg_namespace WHERE nspname = %[1]s)
    THEN format('GRANT USAGE, CREATE ON SCHEMA %%I TO %%I', %[1]s::text, current_user)
  WHEN %[3]t AND NOT (SELECT bool_and(has_table_privilege(to_regclass(%[2]s), needed)) FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) needed)
    THEN format('GRANT ALL ON ALL TABLES IN SCHEMA %%I TO %%I', %[1]s::text, current_user) END`, schema, table, exists)
	answers, err := p.query(ctx, sql)
	if err != nil {
		return "", err
	}
	return answers[0][0][0], nil
}
