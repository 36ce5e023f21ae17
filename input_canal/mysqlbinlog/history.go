package mysqlbinlog

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/rows"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/mysql/server"
)

// maxRemembered bounds the caches of tables, on a server that keeps making them.
const maxRemembered = 1 << 16

// loggedTable is one table map's content under one catalog. Each catalog has its
// own, or rows that are still queued would be read by the plan from after a RENAME COLUMN.
type loggedTable struct {
	name    schema.Name
	layout  []byte
	catalog *schema.Catalog
	// plan is made when a row needs it.
	plan *rows.Plan
	// confirmed is a definition that the server gave after it had logged this layout.
	confirmed *schema.Table
}

// schemaHistory knows the definitions that tables have at the stream's position. It
// follows DDL, and asks the server for what that leaves unknown.
type schemaHistory struct {
	session *session
	catalog *schema.Catalog

	// Table ids change, and are reused after a restart, so the content is the identity.
	byContent map[string]*loggedTable
	byID      map[uint64]*loggedTable
	live      *liveSchema
	// lostBy has the statement after which a table's definition was unknown.
	lostBy map[schema.Name]string
	// justLost are the followed tables whose definitions the present group has lost.
	justLost []schema.Name
}

var _ planner = (*schemaHistory)(nil)

func newSchemaHistory(s *session, catalog *schema.Catalog) *schemaHistory {
	return &schemaHistory{
		session: s, catalog: catalog, live: s.ahead.live,
		byContent: map[string]*loggedTable{}, byID: map[uint64]*loggedTable{}, lostBy: map[schema.Name]string{},
	}
}

// apply follows a statement.
func (h *schemaHistory) apply(statement *schema.Statement, sql string) *schema.Outcome {
	outcome := h.catalog.Follow(statement)
	h.catalog = outcome.After
	for _, name := range outcome.Lost {
		h.lostBy[name] = excerpt(sql)
		if h.session.conf.follows(name) {
			h.justLost = append(h.justLost, name)
		}
	}
	return outcome
}

// endGroup runs between groups, where no table id is in use. It reports whether relearn has work.
func (h *schemaHistory) endGroup() bool {
	if len(h.byID)+len(h.lostBy) > maxRemembered {
		clear(h.byID)
		clear(h.byContent)
		clear(h.lostBy)
	}
	return len(h.justLost) > 0
}

// relearn asks for the definitions that the last group lost, before further DDL
// makes the live ones useless.
func (h *schemaHistory) relearn(at binlog.Position) (err error) {
	for _, name := range h.justLost {
		if err == nil && h.mayAskServer(name) {
			err = h.learn(name, at, at)
		}
	}
	h.justLost = nil
	return err
}

func (h *schemaHistory) mayAskServer(name schema.Name) bool {
	return h.session.conf.server != nil && h.catalog.Table(name) == nil
}

func (h *schemaHistory) noteTableMap(body []byte) {
	name, layout := binlog.TableName(body), binlog.TableLayout(body)
	content := body[len(body)-len(layout)-len(name):]
	t := h.byContent[string(content)]
	if t == nil || t.catalog != h.catalog {
		old := t
		t = &loggedTable{layout: bytes.Clone(layout), catalog: h.catalog}
		t.name.Database, t.name.Table = binlog.SplitTableName(name)
		if old != nil {
			t.confirmed = old.confirmed
		}
		h.byContent[string(content)] = t
	}
	h.byID[binlog.TableID(body)] = t
}

// tableOf returns the table of a rows event, or nil if no table map has named it.
func (h *schemaHistory) tableOf(body []byte) *loggedTable { return h.byID[binlog.TableID(body)] }

// plan gives t its plan, for rows in a group. With distrust it passes over the
// definition that the catalog has.
func (h *schemaHistory) plan(t *loggedTable, group binlog.Position, distrust error) error {
	m, err := rows.ParseTableMap(t.layout, h.session.dialect)
	if err != nil {
		return binlog.Damaged(group, "the table map of %v cannot be read: %v", t.name, err)
	}
	var plan *rows.Plan
	problem := distrust
	try := func(definition *schema.Table) {
		if definition == nil {
			return
		}
		if whole := m.WithHiddenColumns(definition); whole != nil && h.expectsHiddenColumns(t, m, definition) {
			definition = whole
		}
		plan, problem = rows.Compile(m, definition)
	}
	if distrust == nil {
		try(h.catalog.Table(t.name))
	}
	if problem != nil {
		h.session.log.Infof("The known definition of %v does not fit its rows at %v, so another is looked for: %v", t.name, group, problem)
	}
	if plan == nil && m.HasNames() {
		var definition *schema.Table
		definition, problem = m.Definition(t.name)
		try(definition)
	}
	if plan == nil && h.session.conf.server != nil {
		// DDL in the group itself, as in CREATE ... SELECT, comes before its rows.
		if err := h.learn(t.name, group, binlog.Position{File: group.File, Offset: group.Offset + 1}); err != nil {
			return err
		}
		t.confirmed = h.catalog.Table(t.name)
		try(t.confirmed)
	}
	if plan == nil {
		return h.unknownTable(t.name, group, problem)
	}
	t.plan = plan
	return nil
}

// expectsHiddenColumns reports whether columns that look like hidden ones are so.
// On most servers they could come from DDL that was not logged, so it is asked first.
func (h *schemaHistory) expectsHiddenColumns(t *loggedTable, m *rows.TableMap, definition *schema.Table) bool {
	return m.HasNames() || h.session.conf.server == nil || h.session.host.Provider == server.Aliyun || definition == t.confirmed
}

// learn replaces a table's definition with the live one, if that holds at a position.
// The search for later DDL starts at from, which is between groups.
func (h *schemaHistory) learn(name schema.Name, from, at binlog.Position) error {
	live, catalog := h.live, h.catalog
	if catalog.Table(name) != nil {
		live, catalog = nil, catalog.Without(name) // the last load may be where it came from
	}
	if live == nil || !live.covers(name, at) {
		loaded, err := h.session.loadLiveSchema(h.session.newPoint(from, nil), true, nil)
		if err != nil {
			return err
		}
		h.live = loaded
	}
	h.catalog = h.live.adoptInto(catalog, at)
	return nil
}

func (h *schemaHistory) unknownTable(name schema.Name, at binlog.Position, problem error) error {
	var causes []error
	if sql, lost := h.lostBy[h.session.dialect.Fold(name)]; lost {
		causes = append(causes, fmt.Errorf("it is not known what `%s` made of it", sql))
	}
	if problem != nil {
		causes = append(causes, problem)
	}
	fix := fmt.Sprintf("start before the table's CREATE, or leave it out with exclude_tables: [%q]", name)
	if h.session.conf.server == nil {
		causes = append(causes, errors.New("the files do not describe it"))
		fix = "read the binlog through its server, with dsn; or " + fix
	} else if ddl := h.live.ddlSince(at, name); ddl != nil {
		causes = append(causes, fmt.Errorf("the live definition is from after `%s` at %v", ddl.sql, ddl.at))
		fix = fmt.Sprintf("go past that statement with `connect checkpoint set CONFIG %v`, which skips the changes before it, and reload the tables with `connect snapshot`; or %s", ddl.end, fix)
	} else if problem == nil {
		causes = append(causes, errors.New("the server shows this account no such table"))
		fix = fmt.Sprintf("GRANT SELECT ON %s; or %s", schema.QuoteTable(name), fix)
	}
	if !h.session.dialect.IsMySQL57() {
		fix += ". With binlog_row_metadata=FULL, later changes will describe themselves"
	}
	return failure.Stopf("the columns that %v had at %v cannot be known: %w", name, at, errors.Join(causes...)).WithFix("%s", fix)
}
