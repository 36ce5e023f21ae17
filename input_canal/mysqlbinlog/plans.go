package mysqlbinlog

import (
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/rows"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/mysql/server"
)

// maxRemembered bounds the caches below, on a server that keeps making tables.
const maxRemembered = 1 << 16

// table is one table map's content. Ids change, and are reused after a restart.
type table struct {
	name   schema.Name
	layout []byte
	// plan is made when a row needs it, and holds while the catalog is the same.
	plan    *rows.Plan
	catalog *schema.Catalog
	// confirmed is a definition that the server gave after it had logged this layout.
	confirmed *schema.Table
}

// plans remembers what the reader has worked out about tables.
type plans struct {
	followed  map[string]bool
	byContent map[string]*table
	byID      map[uint64]*table
	surveyed  *survey
	// lostBy has the statement after which a table's definition was unknown.
	lostBy   map[schema.Name]string
	justLost []schema.Name
}

func newPlans() plans {
	return plans{followed: map[string]bool{}, byContent: map[string]*table{}, byID: map[uint64]*table{}, lostBy: map[schema.Name]string{}}
}

func (r *reader) wants(name []byte) bool {
	followed, known := r.plans.followed[string(name)]
	if !known {
		if len(r.plans.followed) > maxRemembered {
			clear(r.plans.followed)
		}
		followed = r.filter.Match(binlog.SplitTableName(name))
		r.plans.followed[string(name)] = followed
	}
	return followed
}

// trim runs between groups, where no table id is in use.
func (p *plans) trim() {
	if len(p.byID)+len(p.lostBy) > maxRemembered {
		clear(p.byID)
		clear(p.byContent)
		clear(p.lostBy)
	}
}

func (p *plans) noteTableMap(body []byte) {
	name, layout := binlog.TableName(body), binlog.TableLayout(body)
	content := body[len(body)-len(layout)-len(name):]
	t := p.byContent[string(content)]
	if t == nil {
		t = &table{layout: append([]byte(nil), layout...)}
		t.name.Database, t.name.Table = binlog.SplitTableName(name)
		p.byContent[string(content)] = t
	}
	p.byID[binlog.TableID(body)] = t
}

// plan gives t its plan, for rows in the group at a position. With distrust it
// passes over the definition that the catalog has.
func (r *reader) plan(t *table, at binlog.Position, distrust error) error {
	if err := r.settleDrafts(); err != nil {
		return err
	}
	m, err := rows.ParseTableMap(t.layout, r.dialect)
	if err != nil {
		return binlog.Damaged(at, "the table map of %v cannot be read: %v", t.name, err)
	}
	t.plan = nil
	problem := distrust
	try := func(definition *schema.Table) {
		if definition == nil {
			return
		}
		if whole := m.WithHiddenColumns(definition); whole != nil && r.expectsHiddenColumns(t, m, definition) {
			definition = whole
		}
		t.plan, problem = rows.Compile(m, definition)
	}
	if distrust == nil {
		try(r.place.catalog.Table(t.name))
	}
	if t.plan == nil && m.HasNames() {
		var definition *schema.Table
		definition, problem = m.Definition(t.name)
		try(definition)
	}
	if t.plan == nil && r.server != nil {
		// DDL in the group itself, as in CREATE ... SELECT, comes before its rows.
		if err := r.learnLive(t.name, binlog.Position{File: at.File, Offset: at.Offset + 1}); err != nil {
			return err
		}
		t.confirmed = r.place.catalog.Table(t.name)
		try(t.confirmed)
	}
	if t.catalog = r.place.catalog; t.plan == nil {
		return r.unknownTable(t.name, at, problem)
	}
	return nil
}

// expectsHiddenColumns reports whether columns that look like hidden ones are so.
// On most servers they could come from DDL that was not logged, so it is asked first.
func (r *reader) expectsHiddenColumns(t *table, m *rows.TableMap, definition *schema.Table) bool {
	return m.HasNames() || r.server == nil || r.host.Provider == server.Aliyun || definition == t.confirmed
}

// learnLive replaces a table's definition with the live one, if that holds at a position.
func (r *reader) learnLive(name schema.Name, at binlog.Position) error {
	v, catalog := r.plans.surveyed, r.place.catalog
	if catalog.Table(name) != nil {
		v, catalog = nil, catalog.Without(name) // the last survey may be where it came from
	}
	// A survey knows nothing of DDL past its end, or while it loaded.
	if v == nil || at.Compare(v.end) >= 0 || v.ddlSince(v.loaded, name) != nil {
		r.load.abandon() // a survey waits for DDL, which may be waiting for the snapshot
		err := r.flush()
		if err == nil {
			v, err = r.survey(r.place)
		}
		if err != nil {
			return err
		}
		r.plans.surveyed = v
	}
	r.place.setCatalog(v.adoptInto(catalog, at))
	return nil
}

// relearn asks for the definitions that the last group lost, before further DDL
// makes the live ones useless.
func (r *reader) relearn() error {
	lost := r.plans.justLost
	r.plans.justLost = nil
	for _, name := range lost {
		if r.server != nil && r.follows(name) && r.place.catalog.Table(name) == nil {
			if err := r.learnLive(name, r.place.position); err != nil {
				return err
			}
		}
	}
	r.noteFacts()
	return nil
}

func (r *reader) unknownTable(name schema.Name, at binlog.Position, problem error) error {
	var causes []error
	if sql, lost := r.plans.lostBy[r.dialect.Fold(name)]; lost {
		causes = append(causes, fmt.Errorf("it is not known what `%s` made of it", sql))
	}
	if problem != nil {
		causes = append(causes, problem)
	}
	fix := fmt.Sprintf("start before the table's CREATE, or leave it out with exclude_tables: [%q]", name)
	if r.server == nil {
		causes = append(causes, errors.New("the files do not describe it"))
		fix = "read the binlog through its server, with dsn; or " + fix
	} else if ddl := r.plans.surveyed.ddlSince(at, name); ddl != nil {
		causes = append(causes, fmt.Errorf("the live definition is from after `%s` at %v", ddl.sql, ddl.at))
		fix = fmt.Sprintf("go past that statement with `connect checkpoint set CONFIG %v`, which skips the changes before it, and reload the tables with `connect snapshot`; or %s", ddl.end, fix)
	} else if problem == nil {
		causes = append(causes, errors.New("the server shows this account no such table"))
		fix = fmt.Sprintf("GRANT SELECT ON %s; or %s", schema.QuoteTable(name), fix)
	}
	if !r.dialect.IsMySQL57() {
		fix += ". With binlog_row_metadata=FULL, later changes will describe themselves"
	}
	return failure.Stopf("the columns that %v had at %v cannot be known: %w", name, at, errors.Join(causes...)).WithFix("%s", fix)
}
