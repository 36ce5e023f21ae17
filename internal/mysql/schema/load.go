package schema

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Querier runs a statement and returns its rows, if any, as text with NULL as
// "". Its session must be set up as server.Conn's is.
type Querier func(sql string) ([][]string, error)

// Streamer is a Querier that shows each row as it comes, for a result too large to hold.
type Streamer func(sql string, visit func(row []string)) error

// stream is q as a Streamer.
func (q Querier) stream(sql string, visit func(row []string)) error {
	rows, err := q(sql)
	for _, row := range rows {
		visit(row)
	}
	return err
}

// Load reads every table that the account can see. It takes several queries
// and no lock, so a table that DDL changes meanwhile may come out wrong: the
// caller must look for such DDL in the binlog.
func Load(q Querier, stream Streamer, d Dialect, followed func(Name) bool) (*Catalog, error) {
	l := &loader{q: q, stream: stream, catalog: NewCatalog(d), tables: map[Name]*Table{}, where: outsideSystem("TABLE_SCHEMA")}
	if err := l.readDatabases(); err != nil {
		return nil, fmt.Errorf("listing the databases: %w", err)
	}
	return l.load(followed)
}

// Details are what information_schema has on a table beyond its definition.
type Details struct {
	// Rows and RowBytes are the server's guesses, or 0.
	Rows     int64
	RowBytes int
	// Columns has the name, type and collation of each, in order.
	Columns [][3]string
	// IndexParts has each index's in order.
	IndexParts []IndexPart
}

// IndexPart is a row of information_schema.STATISTICS.
type IndexPart struct {
	Index, Column                            string
	IsUnique, IsHash, IsPrefix, IsDescending bool
}

// LoadTables reads those of some tables that exist, without settling their labels.
// The details are by each table's Name.
func LoadTables(q Querier, d Dialect, names []Name) (*Catalog, map[Name]*Details, error) {
	l := &loader{q: q, stream: q.stream, catalog: NewCatalog(d), tables: map[Name]*Table{}, details: map[Name]*Details{}, where: WhereAny(names)}
	catalog, err := l.load(func(Name) bool { return false })
	return catalog, l.details, err
}

func (l *loader) load(followed func(Name) bool) (*Catalog, error) {
	for _, step := range []func() error{l.readTables, l.readColumns, l.readIndexes} {
		if err := step(); err != nil {
			return nil, fmt.Errorf("reading table definitions: %w", err)
		}
	}
	for name, t := range l.tables {
		t.dropRowID()
		if !t.consistent() { // damaged, or changed between the queries
			l.catalog = l.catalog.Without(name)
			continue
		}
		err := l.orderIndexes(t)
		t.addHiddenColumns()
		if err == nil && followed(name) {
			err = l.settleLabels(t)
		}
		switch {
		case err == nil:
			l.catalog = l.catalog.With(t)
		case l.changedMeanwhile(t):
			l.catalog = l.catalog.Without(name)
		default:
			return nil, fmt.Errorf("reading the definition of %s: %w", name, err)
		}
	}
	return l.catalog, nil
}

type loader struct {
	q       Querier
	stream  Streamer
	catalog *Catalog
	tables  map[Name]*Table
	// details is nil unless they are wanted, since they cost the server more.
	details map[Name]*Details
	where   string
}

// detail is the columns of a query that only details need.
func (l *loader) detail(columns string) string {
	if l.details == nil {
		return ""
	}
	return ", " + columns
}

// outsideSystem compares bytes, because a user's database may be named SYS.
func outsideSystem(column string) string {
	return " WHERE CAST(" + column + " AS BINARY) NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')"
}

// Quote writes a name for SQL.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// Where selects a table's rows in information_schema.
func Where(n Name) string {
	return fmt.Sprintf(" WHERE TABLE_SCHEMA = _utf8mb4 X'%x' AND TABLE_NAME = _utf8mb4 X'%x'", n.Database, n.Table)
}

// WhereAny is Where for several tables. The lists let a server use its indexes.
func WhereAny(names []Name) string {
	if len(names) == 1 {
		return Where(names[0])
	}
	var databases, tables, pairs []string
	for _, n := range names {
		database, table := fmt.Sprintf("_utf8mb4 X'%x'", n.Database), fmt.Sprintf("_utf8mb4 X'%x'", n.Table)
		databases, tables = append(databases, database), append(tables, table)
		pairs = append(pairs, "TABLE_SCHEMA = "+database+" AND TABLE_NAME = "+table)
	}
	databases = slices.Compact(databases)
	where := " WHERE TABLE_SCHEMA IN (" + strings.Join(databases, ", ") + ") AND TABLE_NAME IN (" + strings.Join(tables, ", ") + ")"
	if len(databases) > 1 {
		where += " AND (" + strings.Join(pairs, " OR ") + ")"
	}
	return where
}

// QuoteTable writes a table's name for SQL.
func QuoteTable(n Name) string { return Quote(n.Database) + "." + Quote(n.Table) }

// changedMeanwhile explains a failed query on t: it was dropped or altered.
func (l *loader) changedMeanwhile(t *Table) bool {
	rows, err := l.q("SELECT COLUMN_NAME FROM information_schema.COLUMNS" + Where(t.Name))
	return err == nil && slices.ContainsFunc(t.Columns, func(c Column) bool {
		return !c.Hidden && !slices.ContainsFunc(rows, func(row []string) bool { return row[0] == c.Name })
	})
}

var selectGrant = regexp.MustCompile("^GRANT (?:ALL PRIVILEGES|SELECT)(?:, [A-Z_ ,]+)? ON (\\*|`.*`)\\.\\* TO ")

// readDatabases also finds out where the account sees every table, as only
// there does an unlisted table not exist.
func (l *loader) readDatabases() error {
	grants, err := l.q("SHOW GRANTS")
	if err != nil {
		return err
	}
	readable, revoked := map[string]bool{}, false
	for _, row := range grants {
		if match := selectGrant.FindStringSubmatch(row[0]); match != nil {
			readable[strings.ReplaceAll(match[1], `\_`, "_")] = true
		}
		revoked = revoked || strings.HasPrefix(row[0], "REVOKE ")
	}
	l.catalog.complete = readable["*"] && !revoked

	rows, err := l.q("SELECT SCHEMA_NAME, DEFAULT_CHARACTER_SET_NAME, DEFAULT_COLLATION_NAME FROM information_schema.SCHEMATA")
	for _, row := range rows {
		l.catalog = l.catalog.put(entry{
			name: Name{Database: row[0]}, state: known, charset: charsetOf(row[1]), collation: collationOf(row[2]),
			complete: l.catalog.complete || readable[Quote(row[0])],
		})
	}
	return err
}

// charsetOf takes the name of a charset or of a collation.
func charsetOf(collation string) string {
	name, _, _ := strings.Cut(collation, "_")
	if name == "utf8" {
		return "utf8mb3"
	}
	return name
}

func (l *loader) readTables() error {
	rows, err := l.q("SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE, ENGINE, TABLE_COLLATION" + l.detail("TABLE_ROWS, AVG_ROW_LENGTH") +
		" FROM information_schema.TABLES" + l.where + " AND TABLE_TYPE NOT IN ('VIEW', 'TEMPORARY')")
	for _, row := range rows {
		t := &Table{Name: Name{Database: row[0], Table: row[1]}, Versioned: row[2] == "SYSTEM VERSIONED", Sequence: row[2] == "SEQUENCE"}
		t.Charset, t.Collation = charsetOf(row[4]), collationOf(row[4])
		t.setEngine(row[3], l.catalog.dialect)
		l.tables[t.Name] = t
		if l.details != nil {
			d := &Details{}
			d.Rows, _ = strconv.ParseInt(row[5], 10, 64)
			d.RowBytes, _ = strconv.Atoi(row[6])
			l.details[t.Name] = d
		}
	}
	return err
}

// eachRow visits rows that start with a database, a table and a position. They come in
// any order, because sorting costs the server much.
func (l *loader) eachRow(view, columns string, visit func(t *Table, position int, row []string)) error {
	return l.stream("SELECT TABLE_SCHEMA, TABLE_NAME, "+columns+" FROM information_schema."+view+l.where, func(row []string) {
		position, err := strconv.ParseUint(row[2], 10, 16)
		if t := l.tables[Name{Database: row[0], Table: row[1]}]; t != nil && err == nil {
			visit(t, int(position), row[3:])
		}
	})
}

func (l *loader) readColumns() error {
	const columns = "ORDINAL_POSITION, COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, IS_NULLABLE, CHARACTER_SET_NAME, EXTRA, GENERATION_EXPRESSION = 'ROW END', COLLATION_NAME"
	type placed struct {
		position int
		*Column
	}
	// Most columns are like those of other tables, so each is parsed and held once.
	distinct, byTable := map[[8]string]*Column{}, map[*Table][]placed{}
	err := l.eachRow("COLUMNS", columns, func(t *Table, position int, row []string) {
		if d := l.details[t.Name]; d != nil {
			d.Columns = append(d.Columns, make([][3]string, max(position+1-len(d.Columns), 0))...)
			d.Columns[position] = [3]string{row[0], row[2], row[7]}
		}
		c := distinct[[8]string(row)]
		if c == nil {
			c = new(typeOf(row[2], charsetOf(row[4]), l.catalog.dialect))
			c.Name, c.Type, c.NotNull = row[0], row[1], row[3] == "NO"
			if c.Charset != "" {
				c.Collation = collationOf(row[7])
			}
			c.Virtual, c.RowEnd = strings.Contains(row[5], "VIRTUAL GENERATED"), row[6] == "1"
			c.Invisible, c.AutoIncrement = strings.Contains(row[5], "INVISIBLE"), strings.Contains(row[5], "auto_increment")
			distinct[[8]string(row)] = c
		}
		byTable[t] = append(byTable[t], placed{position, c})
	})
	for _, d := range l.details {
		d.Columns = slices.DeleteFunc(d.Columns, func(c [3]string) bool { return c[0] == "" }) // positions that no column has
	}
	for t, columns := range byTable {
		slices.SortStableFunc(columns, func(a, b placed) int { return a.position - b.position })
		t.Columns = make([]Column, len(columns))
		for i, c := range columns {
			t.Columns[i] = *c.Column
			if c.DoubtfulLabels != nil { // which are settled table by table
				t.Columns[i].Labels, t.Columns[i].DoubtfulLabels = slices.Clone(c.Labels), slices.Clone(c.DoubtfulLabels)
			}
		}
	}
	return err
}

// typeOf reads a COLUMN_TYPE. One that is new to us is left to DATA_TYPE, so
// that it is an error only to a reader of that table's rows.
func typeOf(columnType, charsetName string, d Dialect) Column {
	var spec columnSpec
	p := newParser(Query{SQL: columnType}, d)
	p.columnType(&spec)
	c := spec.Column
	c.Compressed = p.accept("COMPRESSED")
	c.OldTemporal = strings.HasSuffix(columnType, "/* mariadb-5.3 */")
	if c.hasCharset() {
		c.Charset = cmp.Or(charsetName, binaryCharset)
	}
	for i, label := range spec.labels {
		c.Labels = append(c.Labels, label.text)
		if strings.Contains(label.text, "?") && mayHideCharacters(c.Charset) {
			c.DoubtfulLabels = append(c.DoubtfulLabels, i)
		}
	}
	return c
}

func (l *loader) readIndexes() error {
	type part struct {
		table    *Table
		position int
		row      []string
	}
	var parts []part
	err := l.eachRow("STATISTICS", "SEQ_IN_INDEX, INDEX_NAME, NON_UNIQUE, INDEX_TYPE, COLUMN_NAME, SUB_PART"+l.detail("COLLATION"), func(t *Table, position int, row []string) {
		parts = append(parts, part{t, position, row})
	})
	slices.SortStableFunc(parts, func(a, b part) int { return a.position - b.position })
	for _, p := range parts {
		l.addIndexPart(p.table, p.row)
		if d, row := l.details[p.table.Name], p.row; d != nil {
			d.IndexParts = append(d.IndexParts, IndexPart{
				Index: row[0], Column: row[3], IsUnique: row[1] == "0", IsHash: row[2] == "HASH", IsPrefix: row[4] != "", IsDescending: row[5] == "D",
			})
		}
	}
	return err
}

func (l *loader) addIndexPart(t *Table, row []string) {
	i := findIndex(t.Indexes, row[0])
	if i < 0 {
		x := Index{Name: row[0], Unique: row[1] == "0"}
		x.Hashed = row[2] == "HASH" && t.mayHash(x, l.catalog.dialect)
		if !x.Unique {
			x.Origin = UnknownOrigin
		}
		i, t.Indexes = len(t.Indexes), append(t.Indexes, x)
	}
	part := Part{Column: row[3]}
	if at := t.position(part.Column); at >= 0 {
		if t.Columns[at].RowEnd && len(t.Indexes[i].Parts) > 0 {
			return
		}
		prefix, _ := strconv.Atoi(row[4]) // none is ""
		if row[2] == "SPATIAL" {
			prefix = 0
		}
		part = t.Columns[at].part(prefix)
	}
	t.Indexes[i].Parts = append(t.Indexes[i].Parts, part)
}

// orderIndexes recovers the order of unique indexes, which decides the one that
// is promoted. MariaDB lists them in order. MySQL does so only table by table,
// which is worth a query only if there is no primary key.
func (l *loader) orderIndexes(t *Table) error {
	if l.catalog.dialect.MariaDB {
		return nil
	}
	t.sortIndexes()
	// The unique indexes come first, and it takes two besides the primary key to be out of order.
	if t.hasPrimary() {
		t.KeyOrderUnsure = len(t.Indexes) > 2 && t.Indexes[2].Unique
		return nil
	}
	if len(t.Indexes) < 2 || !t.Indexes[1].Unique {
		return nil
	}
	rows, err := l.q("SHOW INDEX FROM " + QuoteTable(t.Name))
	rank := func(x Index) int { return slices.IndexFunc(rows, func(row []string) bool { return row[2] == x.Name }) }
	slices.SortStableFunc(t.Indexes, func(a, b Index) int { return rank(a) - rank(b) })
	return err
}

// CascadingTables lists the tables whose rows a foreign key's action can change
// with no row event.
func CascadingTables(q Querier, d Dialect) ([]Name, error) {
	if !d.MariaDB {
		return tablesIn(q, "REFERENTIAL_CONSTRAINTS", "UPDATE_RULE IN ('CASCADE', 'SET NULL') OR DELETE_RULE IN ('CASCADE', 'SET NULL')")
	}
	// MariaDB hides that view from an account that has only SELECT.
	listChildren := func() ([]Name, error) { return tablesIn(q, "KEY_COLUMN_USAGE", "REFERENCED_TABLE_NAME IS NOT NULL") }
	children, err := listChildren()
	var cascading []Name
	for _, name := range children {
		rows, err := q("SHOW CREATE TABLE " + QuoteTable(name))
		if err == nil && cascades(rows[0][1], d) {
			cascading = append(cascading, name)
		} else if err != nil {
			if now, again := listChildren(); again != nil || slices.Contains(now, name) { // not merely dropped
				return nil, fmt.Errorf("reading the foreign keys of %s: %w", name, err)
			}
		}
	}
	return cascading, err
}

func tablesIn(q Querier, view, condition string) ([]Name, error) {
	rows, err := q("SELECT CONSTRAINT_SCHEMA, TABLE_NAME FROM information_schema." + view +
		outsideSystem("CONSTRAINT_SCHEMA") + " AND (" + condition + ") ORDER BY 1, 2")
	if err != nil {
		return nil, fmt.Errorf("reading foreign keys: %w", err)
	}
	var names []Name
	for _, row := range rows {
		names = append(names, Name{Database: row[0], Table: row[1]})
	}
	return distinct(names), nil
}

func cascades(createTable string, d Dialect) bool {
	for p := newParser(Query{SQL: createTable}, d); !p.atEnd(); p.advance() {
		if p.at("ON DELETE CASCADE", "ON UPDATE CASCADE", "ON DELETE SET NULL", "ON UPDATE SET NULL") {
			return true
		}
	}
	return false
}
