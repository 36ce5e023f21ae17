package binlog_test

import (
	"bytes"
	"encoding/json"
	"math/big"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// testCase is a line of testdata/cases.jsonl. The cases are model-labelled.
type testCase struct {
	Name, Flavor string
	SQL          []string
	Expect       []event

	database string
}

var needsMySQL8 = regexp.MustCompile(`(?i)RENAME COLUMN|invisible|binlog_row_value_options|binlog_transaction_compression`)

func loadCases(t *testing.T, flavor testserver.Flavor) (cases []testCase) {
	text, err := os.ReadFile("testdata/cases.jsonl")
	require.NoError(t, err)
	for line := range bytes.Lines(text) {
		if flavor == testserver.MySQL57 { // which numbers the type of a binary literal otherwise
			line = bytes.ReplaceAll(line, []byte("base64:type15:"), []byte("base64:type16:"))
		}
		var c testCase
		require.NoError(t, json.Unmarshal(line, &c))
		if flavor == testserver.MySQL57 && needsMySQL8.MatchString(strings.Join(c.SQL, ";")) {
			continue
		}
		if c.Flavor == "any" || strings.HasPrefix(string(flavor), c.Flavor) {
			cases = append(cases, c)
		}
	}
	require.NotEmpty(t, cases)
	return cases
}

// exact decodes JSON so that equal values compare equal. A column's number
// counts by its value, and one inside a JSON column by its digits too.
func exact(t testing.TB, text json.RawMessage) map[string]any {
	var row map[string]any
	if len(text) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		require.NoError(t, decoder.Decode(&row))
	}
	for name, value := range row {
		if number, ok := value.(json.Number); ok {
			ratio, _ := new(big.Rat).SetString(number.String())
			row[name] = json.Number(ratio.String())
		}
	}
	return row
}

func (c testCase) check(t *testing.T, events []event) {
	events = slices.DeleteFunc(slices.Clone(events), func(e event) bool { return e.Database != c.database || e.SQL != "" })
	if !assert.Len(t, events, len(c.Expect), c.Name) {
		return
	}
	for i, want := range c.Expect {
		images := func(e event) []any {
			return []any{e.Op, e.Table, exact(t, e.Before), exact(t, e.After), exact(t, e.OldKey)}
		}
		assert.Equal(t, images(want), images(events[i]), "%s, event %d", c.Name, i)
	}
}

func TestCases(t *testing.T) {
	setups := []setup{mysqlGTID, mariaDB, {"mysql-8.0", testserver.MySQL80, nil}, {"mysql-9", testserver.MySQL9, nil}, mysql57}
	onSetups(t, setups, func(t *testing.T, s setup) {
		server := s.start(t)
		for _, metadata := range []string{"DEFAULT", "FULL"} {
			if s.flavor != testserver.MySQL57 {
				server.Exec(t, "", "SET GLOBAL binlog_row_metadata = "+metadata)
			} else if metadata == "FULL" {
				break
			}
			cases := loadCases(t, s.flavor)
			for i := range cases {
				cases[i].database = server.NewDatabase(t)
			}
			live, later := newDatabase(t, server).configure("tables: []"), newDatabase(t, server).configure("tables: []").mark()
			process := live.Start().AwaitReady()
			for _, c := range cases {
				server.Exec(t, c.database, c.SQL...)
			}
			live.exec("CREATE TABLE the_end (id INT)")
			process.Await("the last statement", func() bool { return strings.Contains(process.Stdout(), "the_end") })
			lines := process.Stop().Lines()
			require.Equal(t, lines, later.catchUp().Succeeds().Lines(), "a later read gives the same bytes")
			events := parse(t, lines)
			for _, c := range cases {
				c.check(t, events)
			}
		}
	})
}
