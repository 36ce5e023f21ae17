package record

import (
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/schema"
)

func (d *Decoder) appendStatement(batch *change.Batch, offset int64) error {
	r, s := &d.reader, &d.subject
	skipFields(r)
	switch r.choice(formCount) {
	case formString:
		r.bytes()
	case formArray:
		if r.block() != 0 {
			return errors.New("it is a statement with a row image")
		}
	}
	if r.choice(formCount) != formString {
		return errors.New("it is a statement with no text")
	}
	sql := string(r.bytes())
	if r.err != nil {
		return r.err
	}
	object, err := s.physicalName()
	if err != nil {
		return err
	}
	// DTS sends a TRUNCATE as any other DDL, and may name only its database.
	statement := schema.ParseAnyMode(schema.Query{SQL: sql, Database: object.Database, Foreign: d.header.source.foreign(object)})
	op, targets := statement.Op(), statement.Targets
	switch {
	case op == change.DDL || len(targets) == 0:
		op, targets = change.DDL, []change.Name{object}
	case len(targets) == 1 && object.Table != "":
		targets = []change.Name{object}
	}
	for i, target := range targets {
		n := d.catalog.nameOf(target, s.shardTags(), true)
		if !n.selected {
			continue
		}
		if !utf8.ValidString(sql) {
			return errors.New("its statement is not valid UTF-8")
		}
		d.setOrigin(batch, offset)
		op, name := op, n.Name
		if n.isMerged && (statement.Action.RemovesAllRows() || statement.Action == change.Renames) {
			// The other shards keep their rows, so no sink may empty the logical table.
			// Under its database's name, the statement stops those that keep a copy.
			op, name = change.DDL, change.Name{Database: n.Database}
		}
		batch.AddStatement(op, name, sql, statement.EffectOn(name), i)
	}
	if !d.inTransaction {
		batch.EndTransaction()
	}
	return nil
}

func skipFields(r *reader) {
	switch r.choice(formCount) {
	case formString:
		r.bytes()
	case formArray:
		for range r.items {
			r.bytes()
			r.long()
		}
	}
}

// foreign says how the source's SQL names tables. object gives the default schema.
func (s sourceType) foreign(object change.Name) *schema.Foreign {
	rules := &schema.Foreign{Schema: object.Schema, HasSchemas: !s.isMySQL() && s != sourceOracle}
	switch {
	case s.isPostgreSQL():
		rules.FoldBare = strings.ToLower
	case s == sourceOracle:
		rules.FoldBare = strings.ToUpper
	}
	return rules
}
