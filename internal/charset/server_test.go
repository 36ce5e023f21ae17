package charset

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	defer testserver.StopShared()
	m.Run()
}

func onEveryServer(t *testing.T, test func(*testing.T, *testserver.MySQL)) {
	for _, flavor := range testserver.AllFlavors {
		t.Run(string(flavor), func(t *testing.T) { test(t, testserver.SharedMySQL(t, flavor)) })
	}
}

// presentName is what MySQL 8 calls a charset of MySQL 5.7.
func presentName(name string) string {
	if name == "utf8" {
		return "utf8mb3"
	}
	return name
}

func serverCharsets(t *testing.T, server *testserver.MySQL) []*Charset {
	var found []*Charset
	for _, row := range server.Query(t, `SELECT CHARACTER_SET_NAME, MAXLEN FROM information_schema.CHARACTER_SETS
		WHERE CHARACTER_SET_NAME <> 'binary' ORDER BY 1`) {
		c, err := Lookup(row[0])
		require.NoError(t, err)
		require.Equal(t, []string{presentName(row[0]), row[1]}, []string{c.Name(), strconv.Itoa(c.MaxBytes())})
		found = append(found, c)
	}
	return found
}

func serverCollations(t *testing.T, server *testserver.MySQL) [][]string {
	table := "COLLATIONS"
	if server.Flavor == testserver.MariaDB {
		table = "COLLATION_CHARACTER_SET_APPLICABILITY" // only here do uca1400 collations have ids
	}
	return server.Query(t, "SELECT ID, CHARACTER_SET_NAME FROM information_schema."+table+" ORDER BY ID")
}

func allSequences(c *Charset) [][]byte {
	sequences := make([][]byte, len(c.baseTable()))
	for slot := range sequences {
		sequences[slot] = c.sequence(slot)
	}
	return sequences
}

// convert gives the server's UTF-8 for each sequence, or nil where it refuses
// the bytes or shows a "?" for them.
func convert(t *testing.T, server *testserver.MySQL, c *Charset, sequences [][]byte) [][]byte {
	inputs := make([]string, len(sequences))
	for i, sequence := range sequences {
		inputs[i] = hex.EncodeToString(sequence) + "21" // MySQL drops a cut character if nothing follows
	}
	list, err := json.Marshal(inputs)
	require.NoError(t, err)
	from := fmt.Sprintf("JSON_TABLE('%s', '$[*]' COLUMNS (h VARCHAR(10) PATH '$')) AS sequences", list)
	if server.Flavor == testserver.MySQL57 { // which has no JSON_TABLE
		from = server.NewDatabase(t) + ".sequences"
		server.Exec(t, "", "CREATE TABLE "+from+" (h VARCHAR(10)) ENGINE MyISAM", "SET sql_log_bin = 0",
			"INSERT INTO "+from+" VALUES ('"+strings.Join(inputs, "'), ('")+"')")
	}
	rows := server.Query(t, fmt.Sprintf("SELECT HEX(CONVERT(CONVERT(UNHEX(h) USING %s) USING utf8mb4)) FROM %s", c.name, from))
	require.Len(t, rows, len(sequences))
	texts := make([][]byte, len(rows))
	for i, row := range rows {
		text, err := hex.DecodeString(row[0])
		text, whole := bytes.CutSuffix(text, []byte("!"))
		if err == nil && whole && bytes.Count(text, []byte("?")) == bytes.Count(sequences[i], []byte("?")) {
			texts[i] = text
		}
	}
	return texts
}

func TestEveryTableSequenceMatchesTheServer(t *testing.T) {
	onEveryServer(t, func(t *testing.T, server *testserver.MySQL) {
		for _, c := range serverCharsets(t, server) {
			if c.form != formTable {
				continue
			}
			sequences, wrong, sameAsASCII := allSequences(c), []string{}, true
			for slot, want := range convert(t, server, c, sequences) {
				if got, err := c.AppendUTF8(nil, sequences[slot]); !bytes.Equal(got, want) || (err != nil) != (want == nil) {
					wrong = append(wrong, fmt.Sprintf("%X: got %+q, want %+q", sequences[slot], got, want))
				}
				if slot < utf8.RuneSelf && !bytes.Equal(want, sequences[slot]) {
					sameAsASCII = false
				}
			}
			assert.Empty(t, wrong[:min(len(wrong), 10)], "%s: %d wrong", c.name, len(wrong))
			assert.Equal(t, sameAsASCII, c.ASCIICompatible(), c.name)
		}
	})
}

func TestEveryCodePointSurvivesTheServersEncoding(t *testing.T) {
	var all, bmp []byte
	for r := range rune(utf8.MaxRune + 1) {
		if utf8.ValidRune(r) {
			all = utf8.AppendRune(all, r)
		}
		if r == 0xFFFF {
			bmp = all
		}
	}
	onEveryServer(t, func(t *testing.T, server *testserver.MySQL) {
		for _, c := range serverCharsets(t, server) {
			text := all
			if c.form == formTable && c.name != "gb18030" {
				continue
			} else if c.maxBytes < 4 {
				text = bmp
			}
			var stored []byte
			query := "SELECT CAST(CONVERT(CONVERT(? USING utf8mb4) USING " + c.name + ") AS BINARY)"
			require.NoError(t, server.Admin.QueryRow(query, text).Scan(&stored))
			got, err := c.AppendUTF8(nil, stored)
			require.NoError(t, err, c.name)
			assert.True(t, bytes.Equal(text, got), c.name)
		}
	})
}

func TestEveryCollationHasItsCharset(t *testing.T) {
	onEveryServer(t, func(t *testing.T, server *testserver.MySQL) {
		for _, row := range serverCollations(t, server) {
			id, err := strconv.Atoi(row[0])
			require.NoError(t, err)
			name, ok := ByCollation(id, server.Flavor == testserver.MariaDB)
			assert.True(t, ok, id)
			assert.Equal(t, presentName(row[1]), name, id)
		}
	})
}
