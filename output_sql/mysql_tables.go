package sqlwriter

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/schema"
)

var mysqlClasses = map[change.Kind]class{
	change.KindInteger: classInteger, change.KindBits: classInteger, change.KindYear: classInteger, change.KindDecimal: classDecimal, change.KindFloat: classFloat64,
	change.KindChar: classText, change.KindVarChar: classText, change.KindText: classText, change.KindEnum: classText, change.KindSet: classText,
	change.KindUUID: classText, change.KindAddress: classText, change.KindJSON: classJSON, change.KindVector: classVector,
	change.KindDate: classDate, change.KindDateTime: classDateTime, change.KindTimestamp: classDateTime, change.KindTime: classTime,
}

// isLarge is true of the types that take only an expression as their default.
func isLarge(sqlType string) bool {
	return slices.Contains([]change.Kind{change.KindText, change.KindBlob, change.KindJSON, change.KindVector, change.KindGeometry, change.KindPoint}, schema.KindOf(typeName(sqlType)))
}

func (*mysqlServer) classOf(sqlType string) class {
	name := typeName(sqlType)
	switch kind := schema.KindOf(name); {
	case name == "float":
		return classFloat32
	case kind.IsBytes():
		return classBytes
	default:
		return mysqlClasses[kind]
	}
}

func (m *mysqlServer) describe(ctx context.Context, name change.Name) (*table, error) {
	where := schema.Where(name)
	answers, err := m.query(ctx, "SELECT TABLE_COMMENT, ENGINE, TABLE_NAME FROM information_schema.TABLES"+where+
		"; SELECT COLUMN_NAME, COLUMN_TYPE, IS_NULLABLE, COLUMN_DEFAULT IS NOT NULL, EXTRA, COLLATION_NAME FROM information_schema.COLUMNS"+where+" ORDER BY ORDINAL_POSITION"+
		"; SELECT INDEX_NAME, COLUMN_NAME, SUB_PART FROM information_schema.STATISTICS"+where+" AND NON_UNIQUE = 0 ORDER BY INDEX_NAME <> 'PRIMARY', INDEX_NAME, SEQ_IN_INDEX")
	if err != nil || len(answers[0]) == 0 {
		return nil, err
	}
	if engine := answers[0][0][1]; slices.Contains([]string{"myisam", "aria", "memory", "csv", "archive", "blackhole", "mrg_myisam"}, strings.ToLower(engine)) {
		return nil, failure.Stopf("%v has the engine %s, which has no transactions", name, engine).WithFix("run ALTER TABLE %s ENGINE=InnoDB", quoteTable(m, name))
	}
	t := &table{name: name, quoted: quoteTable(m, name), isOwn: answers[0][0][0] == ownMark}
	for _, row := range answers[1] {
		c := &column{name: row[0], quoted: m.quote(row[0]), sqlType: row[1], class: m.classOf(row[1]), notNull: row[2] == "NO"}
		c.collation = strings.Replace(row[5], "utf8_", "utf8mb3_", 1)
		c.isGenerated = strings.Contains(row[4], "VIRTUAL GENERATED") || strings.Contains(row[4], "STORED GENERATED")
		c.hasDefault = !c.notNull || row[3] == "1" || c.isGenerated || strings.Contains(row[4], "auto_increment") || strings.HasPrefix(row[1], "enum")
		t.columns = append(t.columns, c)
	}
	for _, row := range answers[2] {
		prefix, _ := strconv.Atoi(row[2]) // none is empty
		t.addKeyPart(unique{name: row[0], isPrimary: row[0] == schema.PrimaryIndex}, row[1], prefix)
	}
	err = m.loadParents(ctx)
	t.isLinked, t.cascades = true, m.parents[name] // to have the checks off costs nothing
	return t, err
}

// loadParents asks once for all tables, since older servers open every table to answer for one.
func (m *mysqlServer) loadParents(ctx context.Context) error {
	if m.parents != nil {
		return nil
	}
	answers, err := m.query(ctx, "SELECT UNIQUE_CONSTRAINT_SCHEMA, REFERENCED_TABLE_NAME FROM information_schema.REFERENTIAL_CONSTRAINTS"+
		" WHERE UPDATE_RULE IN ('CASCADE', 'SET NULL') OR DELETE_RULE IN ('CASCADE', 'SET NULL')")
	if err != nil {
		return err
	}
	m.parents = map[change.Name]bool{}
	for _, row := range answers[0] {
		m.parents[change.Name{Database: row[0], Table: row[1]}] = true
	}
	return nil
}

// vagueKeyLength is that of a key column whose length is not known. Three fit in one index.
const vagueKeyLength = 255

func (m *mysqlServer) typeOf(c change.Column, inKey bool) string {
	text := m.bareType(c, inKey)
	if m.classOf(text) != classText || m.known[text] {
		return text
	}
	charset := c.Charset
	switch {
	case charset == "binary":
		return text + " CHARACTER SET binary"
	case charset == "utf8mb3":
		charset = "utf8" // which all versions know
	case charset == "" || c.IsVague || charset == "gb18030" && m.dialect.MariaDB:
		charset = "utf8mb4"
	}
	text += " CHARACTER SET " + charset
	// What is distinct in the source, whatever its collation there, is distinct by its bytes.
	switch collation := m.spelling(c.Collation); {
	case collation != "" && !c.IsVague && c.Charset != "":
		return text + " COLLATE " + collation
	case !inKey && !isLabelled(c.Kind):
		return text
	case m.dialect.MariaDB && !isLabelled(c.Kind):
		return text + " COLLATE " + charset + "_nopad_bin"
	case charset == "utf8mb4" && !isLabelled(c.Kind) && !m.dialect.IsMySQLBefore(80017):
		return text + " COLLATE utf8mb4_0900_bin"
	}
	return text + " COLLATE " + charset + "_bin"
}

// spelling is empty for a collation that the server lacks.
func (m *mysqlServer) spelling(collation string) string {
	for _, name := range []string{collation, strings.Replace(collation, "utf8mb3_", "utf8_", 1)} {
		if m.known[name] {
			return name
		}
	}
	return ""
}

func (m *mysqlServer) bareType(c change.Column, inKey bool) string {
	isExact := !c.IsVague && c.MySQLType != ""
	switch k := c.Kind; {
	case (k == change.KindUUID || k == change.KindAddress) && m.known[c.MySQLType]:
		return c.MySQLType
	case k == change.KindUUID:
		return "char(36)"
	case k == change.KindAddress:
		return "varchar(45)"
	case k == change.KindVector && (m.dialect.MariaDB || m.dialect.IsMySQLBefore(90000)), k == change.KindJSON:
		return "json"
	case (k == change.KindEnum || k == change.KindSet) && isExact:
		return typeName(c.MySQLType) + "(" + joined(c.Labels, ",", func(label string) string { return literal(m, label) }) + ")"
	case strings.HasSuffix(c.MySQLType, "collection"):
		return "geometrycollection"
	case isExact:
		if parsed, err := schema.ParseColumnType(c.MySQLType); err == nil {
			return parsed.SQLType() // and never the text that a source sent
		}
	}
	return vagueMySQLType(c, inKey)
}

// vagueMySQLType holds any value of a kind.
func vagueMySQLType(c change.Column, inKey bool) string {
	switch k := c.Kind; {
	case k == change.KindBoolean:
		return "tinyint(1)"
	case k == change.KindInteger && c.Size > 0 && c.Size < 8:
		return "bigint"
	case k == change.KindInteger, k == change.KindBits:
		return "decimal(20,0)"
	case k == change.KindDecimal:
		return "decimal(65,30)"
	case k == change.KindFloat && c.Size == 4:
		return "float"
	case k == change.KindFloat:
		return "double"
	case k == change.KindYear:
		return "year"
	case k == change.KindDate:
		return "date"
	case k == change.KindTime:
		return "time(6)"
	case k == change.KindDateTime, k == change.KindTimestamp:
		return "datetime(6)"
	case k.IsBytes() && inKey:
		return fmt.Sprintf("varbinary(%d)", 3*vagueKeyLength)
	case k.IsBytes():
		return "longblob"
	case inKey:
		return fmt.Sprintf("varchar(%d)", vagueKeyLength)
	}
	return "longtext"
}

func (m *mysqlServer) plannedType(c columnPlan) string {
	switch {
	case c.old == nil || c.isRetyped:
		return m.typeOf(c.Column, c.inKey)
	case c.old.collation != "":
		return c.old.sqlType + " COLLATE " + cmp.Or(m.spelling(c.old.collation), c.old.collation)
	}
	return c.old.sqlType
}

func (m *mysqlServer) columnSQL(c columnPlan) string {
	sqlType := m.plannedType(c)
	text, class := m.quote(c.Name)+" "+sqlType, m.classOf(sqlType)
	if c.NotNull {
		text += " NOT NULL"
	} else {
		text += " NULL"
	}
	switch {
	case c.fill == "" && c.NotNull && strings.HasPrefix(sqlType, "timestamp") && !strings.Contains(c.extras, " DEFAULT "):
		return text + " DEFAULT 0" + c.extras
	case c.fill == "", isLarge(sqlType) && c.NotNull && slices.Contains([]string{"''", "_binary''"}, c.fill), class == classJSON && c.fill == "'null'" && !m.dialect.MariaDB:
		return text + c.extras
	case isLarge(sqlType):
		return text + " DEFAULT (" + c.fill + ")"
	}
	return text + " DEFAULT " + c.fill
}

func (m *mysqlServer) keySQL(k key) string {
	parts := make([]string, len(k.columns))
	for i, name := range k.columns {
		parts[i] = m.quote(name)
		if k.prefixes[i] > 0 {
			parts[i] += fmt.Sprintf("(%d)", k.prefixes[i])
		}
	}
	if k.isPrimary {
		return "PRIMARY KEY (" + strings.Join(parts, ", ") + ")"
	}
	return "UNIQUE (" + strings.Join(parts, ", ") + ")"
}

func (m *mysqlServer) schemaSQL(ctx context.Context, name string) ([]string, error) {
	answers, err := m.query(ctx, "SELECT 1 FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = "+literal(m, name)+" AND CAST(SCHEMA_NAME AS BINARY) = "+literal(m, name))
	if err != nil || len(answers[0]) > 0 {
		return nil, err
	}
	return []string{"CREATE DATABASE IF NOT EXISTS " + m.quote(name) + " CHARACTER SET utf8mb4"}, nil
}

func (m *mysqlServer) createSQL(name change.Name, columns []columnPlan, keys []key) []string {
	definitions := joined(columns, ", ", m.columnSQL)
	for _, k := range keys {
		definitions += ", " + m.keySQL(k)
	}
	return []string{fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) ENGINE=InnoDB CHARACTER SET utf8mb4 COMMENT %s", quoteTable(m, name), definitions, literal(m, ownMark))}
}

// extrasStart finds what follows the type, the charset and NULL in a line of SHOW CREATE TABLE.
var extrasStart = regexp.MustCompile(`^(?: CHARACTER SET \w+)?( COLLATE \w+)?(?: NOT NULL| NULL)?(?: DEFAULT NULL)?(.*?),?$`)

// extrasOf returns the default, comment and so on of each column, which a new definition would remove.
func (m *mysqlServer) extrasOf(ctx context.Context, t *table) (map[string]string, error) {
	answers, err := m.query(ctx, "SHOW CREATE TABLE "+t.quoted)
	if err != nil {
		return nil, err
	}
	extras := map[string]string{}
	for line := range strings.SplitSeq(answers[0][0][1], "\n") {
		for _, c := range t.columns {
			if rest, found := strings.CutPrefix(line, "  "+c.quoted+" "+c.sqlType); found && !strings.Contains(rest, "json_valid") {
				extras[c.name] = extrasStart.FindStringSubmatch(rest)[2]
			}
		}
	}
	return extras, nil
}

func (m *mysqlServer) alterSQL(ctx context.Context, a *alteration) ([]string, error) {
	extras, err := m.extrasOf(ctx, a.table)
	if err != nil {
		return nil, err
	}
	var aside, clauses []string
	for _, u := range a.droppedKeys {
		clauses = append(clauses, "DROP INDEX "+m.quote(u.name))
	}
	for _, c := range a.dropped {
		clauses = append(clauses, "DROP COLUMN "+c.quoted)
	}
	for _, c := range a.columns {
		// An old default may not suit a new type. Sluice's own columns need none.
		if c.old != nil && (!c.isRetyped || !a.table.isOwn && c.old.class == m.classOf(m.plannedType(c)) && isLarge(m.plannedType(c)) == isLarge(c.old.sqlType)) {
			c.extras = extras[c.old.name]
		}
		place := ""
		if c.isFirst {
			place = " FIRST"
		} else if c.after != "" {
			place = " AFTER " + m.quote(c.after)
		}
		if c.old == nil {
			clauses = append(clauses, "ADD COLUMN "+m.columnSQL(c)+place)
			continue
		}
		// So that each step shows in the table, even if columns trade both names and places.
		from := c.old.quoted
		if parked := c; a.asideName(c) != "" {
			parked.Name = a.asideName(c)
			aside, from = append(aside, m.changeSQL(from, parked, "")), m.quote(parked.Name)
		}
		clauses = append(clauses, m.changeSQL(from, c, place))
	}
	for _, k := range a.addedKeys {
		clauses = append(clauses, "ADD "+m.keySQL(k))
	}
	var steps []string
	for _, list := range [][]string{aside, clauses} {
		if len(list) > 0 {
			steps = append(steps, "ALTER TABLE "+a.table.quoted+" "+strings.Join(list, ", "))
		}
	}
	return steps, nil
}

func (m *mysqlServer) changeSQL(from string, c columnPlan, place string) string {
	if !c.isRetyped && c.NotNull == c.old.notNull && place == "" && !m.dialect.IsMySQL57() {
		return "RENAME COLUMN " + from + " TO " + m.quote(c.Name)
	}
	return "CHANGE COLUMN " + from + " " + m.columnSQL(c) + place
}

// renameSQL is atomic for readers, unless tables only trade names: that must be two
// steps, or nothing would show after a crash whether it was done.
func (m *mysqlServer) renameSQL(renames []change.Rename, isSwap bool) []string {
	m.parents = nil
	pair := func(r change.Rename) string { return quoteTable(m, r.From) + " TO " + quoteTable(m, r.To) }
	if last := len(renames) - 1; isSwap {
		return []string{"RENAME TABLE " + joined(renames[:last], ", ", pair), "RENAME TABLE " + pair(renames[last])}
	}
	return []string{"RENAME TABLE " + joined(renames, ", ", pair)}
}

func (*mysqlServer) truncateSQL(t *table) []string { return []string{"TRUNCATE TABLE " + t.quoted} }

func (*mysqlServer) checkName(name string) error {
	return cmp.Or(refuseIf(len([]rune(name)) > 64, "it is longer than 64 characters"), refuseIf(strings.ContainsRune(name, 0), "it holds a NUL"))
}
