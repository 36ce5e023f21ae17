package schema

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

var (
	firstSeed = flag.Uint64("seed", 1, "first seed of the random DDL")
	seeds     = flag.Uint64("seeds", 2, "how many seeds of random DDL to run")
)

// generator makes DDL over so few names that clauses often interact. The server
// refuses a good part of it.
type generator struct {
	*rand.Rand
	mariadb bool
	// table is the one that the statement is about, if it exists.
	table *Table
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) sometimes(text string) string { return g.pick(text, "", "", "") }

func (g *generator) onMariaDB(text string) string {
	if !g.mariadb {
		return ""
	}
	return g.sometimes(text)
}

func (g *generator) newColumn() string {
	return g.pick("a", "b", "c", "d", "E", "e", "f", "g", "h", "i")
}

func (g *generator) oldColumn() string {
	if g.table == nil || g.IntN(10) == 0 {
		return g.pick("a", "B", "c")
	}
	return g.table.Columns[g.IntN(len(g.table.Columns))].Name
}

func (g *generator) oldIndex() string {
	if g.table == nil || len(g.table.Indexes) == 0 {
		return "a"
	}
	return Quote(g.table.Indexes[g.IntN(len(g.table.Indexes))].Name)
}

func (g *generator) charset() string {
	name := g.pick("latin1", "utf8", "utf8mb4", "utf8mb4", "gbk", "utf16", "ascii", "binary")
	if name == binaryCharset {
		return name
	}
	return name + g.sometimes(" COLLATE "+name+"_bin")
}

func (g *generator) collate() string {
	own := "utf8mb4_0900_ai_ci"
	if g.mariadb {
		own = "uca1400_as_ci"
	}
	return " COLLATE " + g.pick("latin1_general_cs", "utf8_unicode_ci", "utf8mb4_general_ci", "utf8mb4_unicode_ci", own)
}

func (g *generator) definition() string {
	text := g.pick("CHAR(4)", "VARCHAR(4)", "VARCHAR(20)", "VARCHAR(800)", "TINYTEXT", "TEXT", "TEXT(100)", "ENUM('x','y ')", "SET('p','q')")
	return g.pick(text, text+" CHARSET "+g.charset(), text+g.pick(" BINARY", g.collate()), "INT", "INT", "BIGINT UNSIGNED",
		g.pick("DECIMAL(7,2)", "DATETIME(3)", "TIMESTAMP", "BLOB", "VARBINARY(9)", "BIT(3)", "NCHAR(2)", "FLOAT(30)", "BOOL", "JSON")) +
		g.pick("", " NOT NULL", " NOT NULL") + g.sometimes(g.pick(" UNIQUE", " UNIQUE", " PRIMARY KEY", " COMMENT 'a, b'"))
}

func (g *generator) index() string {
	parts := g.oldColumn() + g.sometimes("(4)") + g.sometimes(", "+g.oldColumn())
	name := g.onMariaDB("IF NOT EXISTS ") + g.sometimes(g.newColumn())
	if child := g.oldColumn(); g.table != nil && g.IntN(2) == 0 {
		if i := g.table.position(child); i >= 0 && g.table.Columns[i].Type == "int" {
			return "FOREIGN KEY (" + child + ") REFERENCES parent (id)"
		}
	}
	return g.pick(
		"UNIQUE "+name+" ("+parts+")"+g.sometimes(g.sometimes(" USING HASH")), "UNIQUE ("+parts+")", "KEY "+name+" ("+parts+")",
		"PRIMARY KEY ("+parts+")")
}

func (g *generator) clause() string {
	position := g.pick("", "", " FIRST", " AFTER "+g.oldColumn())
	add := "ADD " + g.onMariaDB("IF NOT EXISTS ") + g.newColumn() + " " + g.definition() + position
	ifExists := g.onMariaDB("IF EXISTS ")
	return g.pick(add, add, "ADD "+g.index(), "ADD "+g.index(),
		"DROP "+ifExists+g.oldColumn(),
		"MODIFY "+ifExists+g.oldColumn()+" "+g.definition()+position,
		"CHANGE "+ifExists+g.oldColumn()+" "+g.newColumn()+" "+g.definition()+position,
		"RENAME COLUMN "+ifExists+g.oldColumn()+" TO "+g.newColumn(),
		"DROP INDEX "+ifExists+g.oldIndex(),
		g.pick("RENAME INDEX "+g.oldIndex()+" TO "+g.newColumn(), "DROP CONSTRAINT "+g.oldIndex(), "FORCE", "ALGORITHM = COPY"),
		g.pick("CHARSET "+g.charset(), g.collate(), "CONVERT TO CHARACTER SET "+g.charset(), "ENGINE "+g.pick("MyISAM", "InnoDB"),
			g.pick("ADD", "DROP")+" SYSTEM VERSIONING"))
}

func (g *generator) statement(catalog *Catalog, database string) string {
	name, other := g.pick("t", "u"), g.pick("t", "u")
	g.table = catalog.Table(Name{Database: database, Table: name})
	if g.table == nil || g.IntN(40) == 0 {
		g.table = nil
		create := fmt.Sprintf("(a %s, b %s, c %s%s)%s", g.definition(), g.definition(), g.definition(),
			g.pick("", ", "+g.index()), g.pick("", "", " CHARSET "+g.charset(), g.collate()))
		return "CREATE TABLE " + g.sometimes("IF NOT EXISTS ") + name + " " + g.pick(create, create, "LIKE "+other, "SELECT * FROM "+other)
	}
	if g.IntN(10) == 0 {
		return g.pick("DROP TABLE "+name, "DROP TABLE "+name, "RENAME TABLE t TO x, u TO t, x TO u", "OPTIMIZE TABLE "+name,
			"ALTER DATABASE CHARACTER SET "+g.charset(), "ALTER DATABASE"+g.collate())
	}
	clauses := []string{g.clause()}
	for g.IntN(2) == 0 {
		clauses = append(clauses, g.clause())
	}
	return "ALTER TABLE " + name + " " + strings.Join(clauses, ", ")
}

func TestRandomDDLMatchesTheServer(t *testing.T) {
	const statements = 50
	onServers(t, testserver.AllFlavors, func(t *testing.T, server *testserver.MySQL) {
		var losses, unsure uint64
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				f := newFollower(t, server)
				g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), mariadb: f.catalog.dialect.MariaDB}
				f.session.Exec(t, "SET sql_mode = 'STRICT_ALL_TABLES' /*M! , system_versioning_alter_history = KEEP */")
				if seed%2 == 0 && f.catalog.dialect.isMySQL8() {
					f.session.Exec(t, "SET default_collation_for_utf8mb4 = utf8mb4_general_ci")
				}
				_, err := f.run("CREATE TABLE parent (id INT PRIMARY KEY)")
				assert.NoError(t, err)
				for len(f.history) <= statements && !t.Failed() {
					statement := g.statement(f.catalog, f.database)
					lost, _ := f.run(statement)
					if len(lost) > 0 {
						losses++
						t.Logf("lost: %s", statement)
						_, _ = f.run("DROP TABLE " + QuoteTable(lost[0])) // its labels may be garbled
					}
					if t.Failed() && g.table != nil {
						t.Logf("before: %s %v", g.table.Engine, g.table.Indexes)
					}
				}
				unsure += uint64(len(f.unsure))
				t.Logf("a collation is unknown after %q", f.unsure)
			})
		}
		assert.Less(t, losses, *seeds*statements/10, "giving up is always safe, so it must stay rare")
		assert.Less(t, unsure, *seeds*statements/20, "and so must an unknown collation")
	})
}
