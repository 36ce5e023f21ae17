package testdts

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
)

var (
	//go:embed testdata/golden.jsonl
	golden []byte
	//go:embed testdata/orders.bin.gz
	orders []byte
)

// Case is a record and what it should become.
type Case struct {
	Name  string `json:"name"`
	Value []byte `json:"base64"`
	// Events lack position, ts_ms, old_key and schema. Nil leaves the answer open.
	Events []json.RawMessage `json:"sluice"`
}

// Golden returns synthetic, model-labelled records of every operation and value type.
func Golden(tb testing.TB) []Case { return parseCases(tb, golden) }

// Captured returns records of a real MySQL source. They are not this project's,
// so the test is skipped without them.
func Captured(tb testing.TB) []Case {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join(testbinary.Root(), "..", "shared", "data", "dts", "captured.jsonl"))
	if err != nil {
		tb.Skipf("no captured records: %v", err)
	}
	return parseCases(tb, data)
}

func parseCases(tb testing.TB, data []byte) (cases []Case) {
	tb.Helper()
	for line := range bytes.Lines(data) {
		var c Case
		require.NoError(tb, json.Unmarshal(line, &c))
		cases = append(cases, c)
	}
	return cases
}

// Orders returns 2,000 synthetic inserts and updates of a table with 12 columns.
func Orders(tb testing.TB) (values [][]byte) {
	tb.Helper()
	unzipped, err := gzip.NewReader(bytes.NewReader(orders))
	require.NoError(tb, err)
	data, err := io.ReadAll(unzipped)
	require.NoError(tb, err)
	for len(data) > 0 {
		end := 4 + binary.BigEndian.Uint32(data)
		values, data = append(values, data[4:end]), data[end:]
	}
	return values
}
