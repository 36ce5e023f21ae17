package sqlcopy_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testcopy"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// numbers is a table s of n = 1,000, 1,001 and so on. A transaction may come in parts, so it takes many rows to be sure of a LOAD DATA.
func numbers(thousands int) string {
	return fmt.Sprintf("(WITH RECURSIVE r (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM r WHERE i < 999) "+
		"SELECT a.i * 1000 + b.i AS n FROM r a, r b WHERE a.i BETWEEN 1 AND %d ORDER BY 1) s", thousands)
}

func TestManyNewRowsAreLoadedExactly(t *testing.T) {
	t.Parallel()
	for _, kind := range []testcopy.Kind{testcopy.MySQL, testcopy.MariaDB, testcopy.Kind(testserver.MySQL57)} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			target := testcopy.Start(t, kind, "--local-infile=1")
			t.Run("types", func(t *testing.T) { loadEveryType(newRig(t, target)) })
			t.Run("a stale row", func(t *testing.T) { loadOverAStaleRow(newRig(t, target)) })
			t.Run("a long value", func(t *testing.T) { loadALongValue(newRig(t, target)) })
			t.Run("a refusal", func(t *testing.T) { loadAfterItIsTurnedOff(newRig(t, target)) })
		})
	}
}

// loads counts the LOAD DATA statements that the target has had.
func (r *rig) loads() int {
	count, err := strconv.Atoi(r.target.Query(r.t, "SHOW GLOBAL STATUS LIKE 'Com_load'")[0][1])
	require.NoError(r.t, err)
	return count
}

func loadEveryType(r *rig) {
	const setUp = "SET time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES'"
	needsLiteral := regexp.MustCompile(`^(BIT|YEAR|\w*BINARY|\w*BLOB|\w*GEOM|\w*POINT|\w*LINESTRING|\w*POLYGON|VECTOR)`)
	var tables []typeTable
	loadable := 0
	add := func(cases ...typeCase) {
		tables = append(tables, typeFamily{cases: cases}.tables(fmt.Sprint("t", len(tables)))[0])
	}
	for _, family := range typeFamilies(r.source.Flavor, true) {
		var asText []typeCase
		for _, c := range family.cases {
			if !needsLiteral.MatchString(c.sql) {
				asText = append(asText, c)
			} else if slices.Contains([]string{"BIT(64)", "YEAR", "BLOB"}, c.sql) {
				add(c)
			}
		}
		if asText != nil {
			add(asText...)
			loadable++
		}
	}
	r.exec(append([]string{setUp}, forTables(tables, typeTable.create)...)...)
	r.copyAll()
	before := r.loads()
	fill := func(t typeTable) []string { // each thousand rows have all the values, and then NULLs
		return []string{fmt.Sprintf("INSERT INTO %s SELECT s.n, %s FROM %s LEFT JOIN %[1]s t ON t.n = s.n %% 1000 ORDER BY 1", t.name, strings.Join(t.columns, ", "), numbers(20))}
	}
	r.exec(append([]string{setUp}, forTables(tables, typeTable.insert, fill)...)...)
	r.copyAll()
	assert.GreaterOrEqual(r.t, r.loads()-before, loadable/2)
}

// prepareLoad leaves an empty table t in both servers.
func prepareLoad(r *rig) {
	r.exec("CREATE TABLE t (n INT PRIMARY KEY, v VARCHAR(20))")
	r.copyAll()
}

var fillT = "INSERT INTO t SELECT n, IF(n > 50000 AND n % 1000 = 0, 'a longer value', '') FROM " + numbers(100) + " ORDER BY 1"

func loadOverAStaleRow(r *rig) {
	prepareLoad(r)
	r.target.Exec(r.t, "INSERT INTO "+r.table("t")+" VALUES (30001, 'stale'), (60001, 'stale'), (90001, 'stale')")
	r.exec(fillT)
	before := r.loads()
	r.copyAll()
	assert.Greater(r.t, r.loads(), before)
}

func loadALongValue(r *rig) {
	prepareLoad(r)
	r.target.Exec(r.t, "ALTER TABLE "+r.table("t")+" MODIFY v VARCHAR(5)")
	r.exec(fillT)
	before := r.loads()
	r.runToEnd().FailsWith("Data too long")
	assert.Greater(r.t, r.loads(), before)
	assert.Empty(r.t, r.target.Query(r.t, "SELECT n FROM "+r.table("t")))
}

func loadAfterItIsTurnedOff(r *rig) {
	r.exec("CREATE TABLE t (n INT PRIMARY KEY, v VARCHAR(20))", "INSERT INTO t VALUES (1, '')")
	process := r.start()
	r.awaitEqual(process)
	r.target.Exec(r.t, "SET GLOBAL local_infile = 0")
	r.exec(fillT)
	r.awaitEqual(process)
}
