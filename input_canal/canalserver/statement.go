package canalserver

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/schema"
)

// addStatement goes by the SQL itself. Canal names only the first table, and what
// it marks as DDL depends on the release: grants and DML may be, and DROP DATABASE may not.
func (d *decoder) addStatement(ctx context.Context, e *entry) error {
	c, sql := &d.change, validText(d.change.sql)
	statement := schema.ParseAnyMode(schema.Query{SQL: sql, Database: validText(c.defaultDatabase)})
	targets, incomplete := statement.Targets, statement.TargetsUnknown
	if len(targets) == 0 && c.event != eventQuery {
		targets, incomplete = []schema.Name{{Database: validText(e.database), Table: validText(e.table)}}, len(e.table) == 0
	}
	isFollowed := func(name schema.Name) bool { return d.settings.tables.Match(name.Database, name.Table) }

	if c.changesRows() || statement.Kind == schema.DML || statement.FillsFromSelect {
		if c.isRowsQuery() || !incomplete && !slices.ContainsFunc(targets, isFollowed) {
			return nil
		}
		return d.reject(ctx, e, 0, original{Entry: e.raw},
			failure.Rejectf("the change was logged as a statement, without its rows").WithFix("set binlog_format = ROW on MySQL"))
	}
	if statement.Kind == schema.Other {
		return nil
	}
	if !d.inTransaction {
		d.begin(e)
		defer d.end()
	}
	d.setOrigin(e)
	from := d.chunk.Len()
	for number, name := range targets {
		delete(d.plans, name.Database+"\x00"+name.Table)
		if isFollowed(name) {
			d.chunk.AddStatement(statement.Op(), name, sql, statement.EffectOn(name), number)
		}
	}
	d.repeats.keep(&d.chunk, from, d.inTransaction)
	return nil
}

func (c *rowChange) changesRows() bool {
	return c.event == eventInsert || c.event == eventUpdate || c.event == eventDelete
}

// isRowsQuery reports whether DML is only the text that a server may log before the rows.
func (c *rowChange) isRowsQuery() bool {
	return c.event == eventQuery && !c.isDDL && len(c.defaultDatabase) == 0
}
