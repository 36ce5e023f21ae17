package sqlwriter

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
)

var postgresClasses = map[string]class{
	"smallint": classInteger, "integer": classInteger, "bigint": classInteger, "numeric": classDecimal, "real": classFloat32, "double": classFloat64,
	"text": classText, "character": classText, "citext": classText, "bytea": classBytes, "json": classJSON, "jsonb": classJSON,
	"date": classDate, "timestamp": classDateTime, "interval": classTime, "bit": classBitString,
}

func (*postgresServer) classOf(sqlType string) class {
	if strings.HasSuffix(sqlType, "[]") {
		return classOther
	}
	return postgresClasses[typeName(sqlType)]
}

const postgresDescription = `
SELECT obj_description(oid, 'pg_class'),
  EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND conrelid = c.oid),
  EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND confrelid = c.oid),
  EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND confrelid = c.oid AND (confupdtype IN ('c', 'n', 'd') OR confdeltype IN ('c', 'n', 'd')))
FROM pg_class c WHERE oid = to_regclass(%[1]s);
SELECT attname, format_type(atttypid, atttypmod), attnotnull, atthasdef OR attidentity <> '', attgenerated <> ''
FROM pg_attribute WHERE attrelid = to_regclass(%[1]s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum;
SELECT coalesce(k.conname, i.relname), indisprimary, k.oid IS NOT NULL, CASE WHEN indpred IS NULL AND indimmediate THEN attname END
FROM pg_index JOIN pg_class i ON i.oid = indexrelid
LEFT JOIN pg_constraint k ON conindid = indexrelid AND conrelid = indrelid AND contype IN ('p', 'u')
CROSS JOIN generate_series(0, indnkeyatts - 1) part
LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[part]
WHERE indrelid = to_regclass(%[1]s) AND indisunique ORDER BY NOT indisprimary, 1, part`

func (p *postgresServer) describe(ctx context.Context, name change.Name) (*table, error) {
	answers, err := p.query(ctx, fmt.Sprintf(postgresDescription, literal(p, quoteTable(p, name))))
	if err != nil || len(answers[0]) == 0 {
		return nil, err
	}
	row := answers[0][0]
	t := &table{
		name: name, quoted: quoteTable(p, name), isOwn: row[0] == ownMark,
		isLinked: row[1] == "t" || row[2] == "t", isReferenced: row[2] == "t", cascades: row[3] == "t",
	}
	for _, row := range answers[1] {
		c := &column{name: row[0], quoted: p.quote(row[0]), sqlType: row[1], class: p.classOf(row[1]), notNull: row[2] == "t", isGenerated: row[4] == "t"}
		c.hasDefault = !c.notNull || row[3] == "t"
		_, _ = fmt.Sscanf(c.sqlType, "bit(%d)", &c.length) // any other type has none
		t.columns = append(t.columns, c)
	}
	for _, row := range answers[2] {
		t.addKeyPart(unique{name: row[0], isPrimary: row[1] == "t", isConstraint: row[2] == "t"}, row[3], 0)
	}
	return t, nil
}

var postgresTypes = map[change.Kind]string{
	change.KindBoolean: "boolean", change.KindYear: "smallint", change.KindDate: "date", change.KindTime: "interval",
	change.KindDateTime: "timestamp", change.KindTimestamp: "timestamp with time zone",
	change.KindJSON: "jsonb", change.KindVector: "jsonb", change.KindUUID: "uuid", change.KindAddress: "inet",
}

func (*postgresServer) typeOf(c change.Column, _ bool) string {
	switch k := c.Kind; {
	case k == change.KindInteger:
		return postgresInteger(c)
	case k == change.KindBits && c.Length > 0 && c.Length < 64:
		return "bigint"
	case k == change.KindBits:
		return "numeric(20,0)"
	case k == change.KindDecimal && c.Length > 0:
		return fmt.Sprintf("numeric(%d,%d)", c.Length, c.Scale)
	case k == change.KindDecimal:
		return "numeric"
	case k == change.KindFloat && c.Size == 4:
		return "real"
	case k == change.KindFloat:
		return "double precision"
	case (k == change.KindChar || k == change.KindVarChar) && c.Length > 0 && !c.IsVague:
		return fmt.Sprintf("character varying(%d)", c.Length)
	case k.IsBytes():
		return "bytea"
	}
	return cmp.Or(postgresTypes[c.Kind], "text")
}

// postgresInteger is wider for a type that may be unsigned, which needs one more bit.
func postgresInteger(c change.Column) string {
	size := cmp.Or(c.Size, 8)
	if c.Unsigned || c.IsVague {
		size++
	}
	switch {
	case size <= 2:
		return "smallint"
	case size <= 4:
		return "integer"
	case size <= 8:
		return "bigint"
	}
	return "numeric(20,0)"
}

// isRequired leaves dates open, since a zero date may have to become NULL.
func isRequired(c columnPlan) bool {
	return c.NotNull && (c.inKey || !slices.Contains([]change.Kind{change.KindDate, change.KindDateTime, change.KindTimestamp}, c.Kind))
}

func (p *postgresServer) columnSQL(c columnPlan) string {
	text := p.quote(c.Name) + " " + p.typeOf(c.Column, c.inKey)
	if isRequired(c) {
		text += " NOT NULL"
	}
	if c.fill != "" {
		text += " DEFAULT " + c.fill
	}
	return text
}

// keySQL gives each key a name that no table of any schema has, as it stays with a table that is renamed.
func (p *postgresServer) keySQL(table change.Name, k key) string {
	const room = 40
	kind, stem := "UNIQUE", strings.ToValidUTF8(table.Table[:min(len(table.Table), room)], "")+"_key_"
	if k.isPrimary {
		kind = "PRIMARY KEY"
	}
	return fmt.Sprintf("CONSTRAINT %s %s (%s)", p.quote(stem+strings.ToLower(rand.Text()[:8])), kind, joined(k.columns, ", ", p.quote))
}

func (p *postgresServer) schemaSQL(ctx context.Context, name string) ([]string, error) {
	answers, err := p.query(ctx, "SELECT 1 FROM pg_namespace WHERE nspname = "+literal(p, name))
	if err != nil || len(answers[0]) > 0 {
		return nil, err
	}
	return []string{"CREATE SCHEMA IF NOT EXISTS " + p.quote(name)}, nil
}

func (p *postgresServer) createSQL(name change.Name, columns []columnPlan, keys []key) []string {
	steps := []string{
		"CREATE TABLE " + quoteTable(p, name) + " (" + joined(columns, ", ", p.columnSQL) + ")",
		"COMMENT ON TABLE " + quoteTable(p, name) + " IS " + literal(p, ownMark),
	}
	for _, k := range keys { // one by one, or two on the same columns would become one
		steps = append(steps, "ALTER TABLE "+quoteTable(p, name)+" ADD "+p.keySQL(name, k))
	}
	return steps
}

func (p *postgresServer) alterSQL(_ context.Context, a *alteration) (steps []string, _ error) {
	alter := func(clause string) { steps = append(steps, "ALTER TABLE "+a.table.quoted+" "+clause) }
	for _, u := range a.droppedKeys {
		if u.isConstraint {
			alter("DROP CONSTRAINT " + p.quote(u.name))
		} else {
			steps = append(steps, "DROP INDEX "+quoteTable(p, change.Name{Database: a.table.name.Database, Table: u.name}))
		}
	}
	for _, c := range a.dropped {
		alter("DROP COLUMN " + c.quoted)
	}
	for _, c := range a.columns {
		if aside := a.asideName(c); aside != "" {
			alter("RENAME COLUMN " + c.old.quoted + " TO " + p.quote(aside))
		}
	}
	var clauses []string // together, so that the table is written anew only once
	for _, c := range a.columns {
		if c.old != nil && c.old.name != c.Name {
			alter("RENAME COLUMN " + p.quote(cmp.Or(a.asideName(c), c.old.name)) + " TO " + p.quote(c.Name))
		}
		clauses = append(clauses, p.columnClauses(c)...)
	}
	if len(clauses) > 0 {
		alter(strings.Join(clauses, ", "))
	}
	for _, k := range a.addedKeys {
		alter("ADD " + p.keySQL(a.table.name, k))
	}
	return steps, nil
}

func (p *postgresServer) columnClauses(c columnPlan) (clauses []string) {
	if c.old == nil {
		return []string{"ADD COLUMN " + p.columnSQL(c)}
	}
	name, to := p.quote(c.Name), p.typeOf(c.Column, c.inKey)
	if class := p.classOf(to); c.isRetyped {
		using := ""
		switch {
		case c.isEmpty:
			using = " USING NULL"
		case c.Kind == change.KindChar && c.old.class == classText: // whose trailing spaces the source drops
			using = " USING rtrim(" + name + ", ' ')"
		case c.old.class == classText && (class == classInteger || class == classDecimal):
			using = " USING " + name + "::numeric"
		case c.old.class == classText && class == classJSON:
			using = " USING " + name + "::jsonb"
		}
		if class != c.old.class {
			clauses = append(clauses, "ALTER COLUMN "+name+" DROP DEFAULT")
		}
		clauses = append(clauses, "ALTER COLUMN "+name+" TYPE "+to+using)
	}
	if isRequired(c) && !c.old.notNull {
		clauses = append(clauses, "ALTER COLUMN "+name+" SET NOT NULL")
	} else if !c.NotNull && c.old.notNull {
		clauses = append(clauses, "ALTER COLUMN "+name+" DROP NOT NULL")
	}
	return clauses
}

func (p *postgresServer) renameSQL(renames []change.Rename, _ bool) (steps []string) {
	for _, r := range renames {
		if r.From.Database != r.To.Database { // by a name that is free in both schemas
			moving := asideName()
			steps = append(steps, "ALTER TABLE "+quoteTable(p, r.From)+" RENAME TO "+moving,
				"ALTER TABLE "+p.quote(r.From.Database)+"."+moving+" SET SCHEMA "+p.quote(r.To.Database))
			r.From = change.Name{Database: r.To.Database, Table: moving}
		}
		steps = append(steps, "ALTER TABLE "+quoteTable(p, r.From)+" RENAME TO "+p.quote(r.To.Table))
	}
	return steps
}

func (p *postgresServer) truncateSQL(t *table) []string {
	switch {
	case !t.isReferenced:
		return []string{"TRUNCATE " + t.quoted}
	case p.mayRelax:
		return []string{p.checksSQL(checks{}), "DELETE FROM " + t.quoted}
	}
	return []string{"DELETE FROM " + t.quoted}
}

func (*postgresServer) checkName(name string) error {
	return cmp.Or(refuseIf(len(name) > 63, "it is longer than 63 bytes, and PostgreSQL would cut it"), refuseIf(strings.ContainsRune(name, 0), "it holds a NUL"))
}
