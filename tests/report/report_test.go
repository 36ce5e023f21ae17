package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

const output = `cpu: Some Processor
BenchmarkDTS/shape=3-columns/size=1/by=sluice-2   1   600000 rows/s  40 peak-MB
BenchmarkDTS/shape=3-columns/size=1/by=avro-2   1   300000 rows/s
BenchmarkDTS/shape=3-columns/size=10/by=sluice-2   1   900000 rows/s  41.26 peak-MB
BenchmarkDTS/shape=3-columns/size=10/by=sluice#01-2   1   1234567 rows/s  41.26 peak-MB
BenchmarkDTS/shape=3-columns/size=10/by=sluice#02-2   1   2000000 rows/s  41.26 peak-MB
BenchmarkDTS/shape=3-columns/size=10/by=sluice-resumed-2   1   3000000 rows/s
BenchmarkDTS/shape=3-columns/size=10/by=sluice-go-2   1   617283 rows/s  151 peak-MB
BenchmarkDTS/shape=3-columns/size=10/by=avro-2   1   308642 rows/s  900 peak-MB
BenchmarkBinlog/shape=bulk/size=10/by=sluice-2   1   1000 rows/s
BenchmarkBinlog/shape=bulk/size=10/by=sluice-go-func-2   1   100 rows/s
BenchmarkBinlog/shape=bulk/size=10/by=plain-stdout-2   1   690 rows/s
BenchmarkBinlog/shape=bulk/size=10/by=plain-file-2   1   700 rows/s
BenchmarkBinlog/shape=bulk/size=10/by=mysqlbinlog-2   1   400 rows/s
BenchmarkRedis/shape=set/size=10/by=sluice-2   1   1000 rows/s
BenchmarkRedis/shape=set-20ms-away/size=10/by=sluice-2   1   790 rows/s
BenchmarkRedis/shape=hash/size=10/by=sluice-2   1   100 rows/s
BenchmarkRedis/shape=hash-20ms-away/size=10/by=sluice-2   1   90 rows/s
BenchmarkLatency/shape=canal/by=sluice-2   1   13 p50-ms  21 p99-ms
BenchmarkLatency/shape=mysql/by=sluice-2   1   0.3 p50-ms  0.7 p99-ms
`

func parsed(t *testing.T) *report {
	r, err := parse(strings.NewReader(output))
	require.NoError(t, err)
	return r
}

func TestTable(t *testing.T) {
	require.Equal(t, `| Shape | By | Rows a second | At a tenth the size | Peak MB | Ratio | At a tenth | Goal |
| --- | --- | --: | --: | --: | --: | --: | --: |
| 3-columns | sluice | 1,230,000 | 600,000 | 41.3 |  |  |  |
| 3-columns | avro | 309,000 | 300,000 | 900 | 4 | **2, short** | 3 |
| 3-columns | sluice-resumed | 3,000,000 |  |  |  |  |  |
| 3-columns | sluice-go | 617,000 |  | **151, over** | **0.5, short** |  | 0.8 |
`, parsed(t).job("DTS").table())
}

func TestChart(t *testing.T) {
	require.Contains(t, parsed(t).chart(), `<circle cx="570"`)
	require.Contains(t, parsed(t).chart(), `<text x="570" y="26" text-anchor="middle">4×`)
}

func TestShortfalls(t *testing.T) {
	require.Equal(t, `| Job | Measure | Goal | Shapes that miss it |
| --- | --- | --- | --- |
| [DTS](performance-tables.md#dts) | sluice-go ÷ sluice | 0.8 | 3-columns 0.5 |
| [DTS](performance-tables.md#dts) | Peak MB of sluice-go | 150 at most | 3-columns 151 |
| [Binlog](performance-tables.md#binlog) | plain-stdout ÷ sluice | 0.7 | bulk 0.69 |
| [Binlog](performance-tables.md#binlog) | sluice ÷ mysqlbinlog | 3 | bulk 2.5 |
| [Redis](performance-tables.md#redis) | 20 ms away ÷ loopback | 0.8 | set-20ms-away 0.79 |
| [Latency](performance-tables.md#latency) | p99 ms of sluice | 10 at most | canal 21 |
`, strings.ReplaceAll(parsed(t).shortfalls(), "`", ""))
}

func TestOnlyTheBlocksOfAPageAreWritten(t *testing.T) {
	page := func(text string) string {
		return "Before.\n<!-- `make bench` writes machine -->\n" + text + "<!-- end -->\nBetween.\n<!-- `make bench` writes machine -->\n" + text + "<!-- end -->\n"
	}
	require.Equal(t, page("\nThese figures are from 2 cores of this processor: Some Processor.\n\n"), parsed(t).fill(page("old\n")))
}

func TestThePagesHaveEveryBlock(t *testing.T) {
	found := map[string]bool{}
	for _, page := range pages {
		text, err := os.ReadFile("../../" + page)
		require.NoError(t, err)
		for _, match := range block.FindAllStringSubmatch(string(text), -1) {
			require.Contains(t, blocks, match[2])
			found[match[2]] = true
		}
	}
	require.Len(t, found, len(blocks))
}

func TestWhatWasNotMeasuredFailsTheReport(t *testing.T) {
	r := parsed(t)
	require.Contains(t, r.distances(), "| `Redis` | `set` | 1,000 | 790 | 0.79x |")
	require.NoError(t, r.lacks())
	require.Contains(t, r.headlines(), "| MySQL to Redis, 20 ms away | 790 | 0.79x its rate on loopback |")
	r.requireGoals()
	for _, missing := range []string{"Mapping on ordinary by sluice", "Snapshot by mydumper", "Search with a shape"} {
		require.ErrorContains(t, r.lacks(), missing)
	}
	require.NotContains(t, r.lacks().Error(), "DTS by avro")
}

func TestAJobThatDidNotPassFailsTheReport(t *testing.T) {
	for _, unsound := range []string{"", output, output + "PASS\nFAIL\n", "--- FAIL: BenchmarkRedis\nPASS\n"} {
		_, err := load(fstest.MapFS{"DTS.txt": {Data: []byte(output + "PASS\n")}, "Redis.txt": {Data: []byte(unsound)}})
		require.ErrorContains(t, err, `JOBS="Redis"`)
	}
}

const sqlOutput = `cpu: Another Processor
BenchmarkSQLCopy/shape=single-row/size=10/by=sluice-4   1   900 rows/s  199 peak-MB
BenchmarkSQLCopy/shape=single-row/size=10/by=mysql-replica-4   1   100 rows/s
BenchmarkSQLCopy/shape=inserts/size=10/by=sluice-4   1   1000 rows/s  201 peak-MB
BenchmarkSQLCopy/shape=inserts/size=10/by=mysql-replica-4   1   900 rows/s
BenchmarkSQLCopy/shape=inserts-20ms-away/size=10/by=sluice-4   1   510 rows/s
BenchmarkSQLCopy/shape=single-row-20ms-away/size=10/by=sluice-4   1   360 rows/s
`

func parts(t *testing.T) (sql, others *report) {
	r, err := parse(strings.NewReader(output + sqlOutput))
	require.NoError(t, err)
	return r.part(true), r.part(false)
}

func TestTheSQLJobsHaveGoalsOfTheirOwn(t *testing.T) {
	sql, _ := parts(t)
	require.Equal(t, `| Job | Measure | Goal | Shapes that miss it |
| --- | --- | --- | --- |
| [SQLCopy](performance-tables.md#sqlcopy) | sluice ÷ mysql-replica | 10 | single-row 9 |
| [SQLCopy](performance-tables.md#sqlcopy) | Peak MB of sluice | 200 at most | inserts 201 |
| [SQLCopy](performance-tables.md#sqlcopy) | 20 ms away ÷ loopback | 0.5 | single-row-20ms-away 0.4 |
`, strings.ReplaceAll(sql.shortfalls(), "`", ""))
}

func TestAShortfallIsListedWithItsOwnGoal(t *testing.T) {
	r, err := parse(strings.NewReader(strings.Replace(sqlOutput, "1000 rows/s", "450 rows/s", 1)))
	require.NoError(t, err)
	require.Contains(t, r.shortfalls(), "| 10 | `single-row` 9 |")
	require.Contains(t, r.shortfalls(), "| 1 | `inserts` 0.5 |")
}

func TestAPartLeavesTheBlocksOfTheOtherAlone(t *testing.T) {
	page := func(others, sql string) string {
		return "<!-- `make bench` writes machine -->\n" + others + "<!-- end -->\n<!-- `make bench` writes sql-machine -->\n" + sql + "<!-- end -->\n"
	}
	sql, others := parts(t)
	require.Equal(t, page("old\n", "\nThese figures are from 4 cores of this processor: Another Processor.\n\n"), sql.fill(page("old\n", "old\n")))
	require.Equal(t, page("\nThese figures are from 2 cores of this processor: Some Processor.\n\n", "old\n"), others.fill(page("old\n", "old\n")))
}

func TestAPartNeedsAllOfItsOwnResults(t *testing.T) {
	sql, _ := parts(t)
	sql.requireGoals()
	require.Equal(t, []string{
		"SQLCopy by mysql-replica on inserts-local-infile", "SQLCopy by mysql-replica on mixed-same-rows", "SQLCopy by mysql-replica on mixed-scattered",
		"SQLLoad by pgloader", "SQLLoad with a shape that ends in -20ms-away",
	}, sql.missing)
}
