package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReport(t *testing.T) {
	const output = `goos: linux
BenchmarkJob/shape=3-columns/by=sluice-2   1   900000 rows/s  41.26 peak-MB
BenchmarkJob/shape=3-columns/by=sluice-2   1   1234567 rows/s  41.26 peak-MB
BenchmarkJob/shape=3-columns/by=sluice-2   1   2000000 rows/s  41.26 peak-MB
BenchmarkJob/shape=3-columns/by=a-peer-2   1   308642 rows/s
`
	jobs, err := parse(strings.NewReader(output))
	require.NoError(t, err)
	require.Equal(t, `
### Job

| Shape | By | Rows a second | Peak MB | Sluice ÷ this |
| --- | --- | --: | --: | --: |
| 3-columns | sluice | 1,230,000 | 41.3 |  |
| 3-columns | a-peer | 309,000 |  | 4 |
`, tables(jobs))
	require.Contains(t, draw(jobs), `<circle cx="570"`)
	require.Contains(t, draw(jobs), `<text x="570" y="26" text-anchor="middle">4×`)

	_, err = parse(strings.NewReader(output + "FAIL\n"))
	require.Error(t, err)
}
