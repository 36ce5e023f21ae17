package main

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func TestReport(t *testing.T) {
	const output = `goos: linux
BenchmarkDTS/shape=3-columns/size=1/by=sluice-2   1   600000 rows/s  40 peak-MB
BenchmarkDTS/shape=3-columns/size=1/by=avro-2   1   300000 rows/s
BenchmarkDTS/shape=3-columns/size=10/by=sluice-2   1   900000 rows/s  41.26 peak-MB
BenchmarkDTS/shape=3-columns/size=10/by=sluice-2   1   1234567 rows/s  41.26 peak-MB
BenchmarkDTS/shape=3-columns/size=10/by=sluice-2   1   2000000 rows/s  41.26 peak-MB
BenchmarkDTS/shape=3-columns/size=10/by=sluice-resumed-2   1   3000000 rows/s
BenchmarkDTS/shape=3-columns/size=10/by=sluice-go-2   1   1000 rows/s
BenchmarkDTS/shape=3-columns/size=10/by=avro-2   1   308642 rows/s
`
	jobs, err := parse(strings.NewReader(output))
	require.NoError(t, err)
	require.Equal(t, `
### DTS

| Shape | By | Rows a second | At a tenth the size | Peak MB | Sluice ÷ this | At a tenth | Goal |
| --- | --- | --: | --: | --: | --: | --: | --: |
| 3-columns | sluice | 1,230,000 | 600,000 | 41.3 |  |  |  |
| 3-columns | avro | 309,000 | 300,000 |  | 4 | **2, short** | 3 |
| 3-columns | sluice-resumed | 3,000,000 |  |  |  |  |  |
| 3-columns | sluice-go | 1,000 |  |  |  |  |  |
`, tables(jobs))
	require.Contains(t, draw(jobs), `<circle cx="570"`)
	require.Contains(t, draw(jobs), `<text x="570" y="26" text-anchor="middle">4×`)

	for _, unsound := range []string{"", output, output + "PASS\nFAIL\n", "--- FAIL: BenchmarkRedis\nPASS\n"} {
		_, err = load(fstest.MapFS{"DTS.txt": {Data: []byte(output + "PASS\n")}, "Redis.txt": {Data: []byte(unsound)}})
		require.ErrorContains(t, err, `JOBS="Redis"`)
	}
}
