package testcanal

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

//go:embed testdata/entries.jsonl
var cases []byte

// Case holds entries that canal's own converter made from a MySQL 8.4 binlog,
// with the JVM in CaseZone.
type Case struct {
	Name    string
	Entries [][]byte
	// Expect has the changes without ts_ms and position, and is model-labelled.
	Expect []json.RawMessage
	// Lossy tells, in place of Expect, why canal's output cannot give the true row.
	Lossy string
}

// CaseZone is the time zone of the cases' TIMESTAMP values.
const CaseZone = "Asia/Shanghai"

// Cases returns them all.
func Cases(tb testing.TB) (all []Case) {
	tb.Helper()
	for line := range bytes.Lines(cases) {
		var c Case
		require.NoError(tb, json.Unmarshal(line, &c))
		all = append(all, c)
	}
	return all
}
