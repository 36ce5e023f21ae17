package sqlwriter

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
)

// The files in testdata are what format 1 stores in a target. They never change.

var storedOrders = &change.Shape{
	Columns: []change.Column{
		{Name: "id", Kind: change.KindInteger, Size: 8, Unsigned: true, NotNull: true, MySQLType: "bigint unsigned"},
		{Name: "state", Kind: change.KindEnum, Labels: []string{"new", "paid"}, MySQLType: "enum('new','paid')", Charset: "utf8mb4", Collation: "utf8mb4_bin"},
		{Name: "total", Kind: change.KindDecimal, Length: 9, Scale: 2, IsVague: true},
	},
	Key:     []int{0},
	Uniques: []change.Unique{{IsPrimary: true, Parts: []change.KeyPart{{Column: 0}}}, {Parts: []change.KeyPart{{Column: 1, Prefix: 2}, {Column: 2}}}},
}

func storedEntries() []entry {
	id := routeID{source: change.Name{Database: "shop", Table: "orders"}, target: change.Name{Table: "copy"}, sourceShape: storedOrders}
	whole := &route{routeID: id, shape: storedOrders, isTyped: true, hasOwnKey: true}
	id.columns, id.form = "\x00id", rowRemoved
	removed := &route{routeID: id, shape: storedOrders}
	return []entry{
		{number: earlier, route: whole, op: opUpdate, key: `{"id":2}`, oldKey: `{"id":1}`, before: `{"id":1}`, after: `{"id":2}`, more: &more{position: "binlog.000001:4:0", body: "{}"}},
		{number: earlier, route: removed, op: opDelete, leavesKey: true, before: `{"id":3}`, more: &more{position: "binlog.000001:4:1"}},
	}
}

func TestOpenRowsOfFormat1AreRead(t *testing.T) {
	stored, err := os.ReadFile("testdata/open_rows_1.bin")
	require.NoError(t, err)
	written, count := encodeBlock(storedEntries())
	require.Equal(t, 2, count)
	for _, block := range [][]byte{stored, written} {
		entries, err := decodeBlock(block, map[string]*route{}, true)
		require.NoError(t, err)
		require.Equal(t, storedEntries(), entries)
	}
}

func TestAJournalOfFormat1IsRead(t *testing.T) {
	stored, err := os.ReadFile("testdata/journal_1.json")
	require.NoError(t, err)
	var j journal
	require.NoError(t, json.Unmarshal(stored, &j))
	copied := change.Name{Database: "reports", Table: "orders"}
	require.Equal(t, journal{
		Format: 1, Steps: []string{"ALTER TABLE t DROP COLUMN b"}, Tables: []change.Name{copied}, Before: "0123456789abcdef", IsDone: true,
		Records: []*record{{
			Format: 1, Target: copied, Sources: []source{{change.Name{Database: "shop", Table: "orders"}, "a1"}}, Shape: storeShape(storedOrders),
			IsEdited: true, Formerly: map[string]string{"a": "state", "b": ""}, IsLeftOver: true, Alters: []string{"ALTER TABLE _t_gho DROP b"},
		}},
	}, j)
	require.Equal(t, storedOrders, j.Records[0].shape())
}

func TestEveryKindHasAStoredName(t *testing.T) {
	for kind := change.KindUnknown; kind <= change.KindAddress; kind++ {
		shape := &change.Shape{Columns: []change.Column{{Kind: kind}}}
		require.Equal(t, shape, storeShape(shape).shape())
	}
}

func FuzzDecodeBlock(f *testing.F) {
	block, _ := encodeBlock(storedEntries())
	f.Add(block)
	f.Fuzz(func(t *testing.T, block []byte) {
		entries, err := decodeBlock(block, map[string]*route{}, true)
		if err != nil || len(entries) == 0 {
			return
		}
		again, _ := encodeBlock(entries)
		decoded, err := decodeBlock(again, map[string]*route{}, true)
		require.NoError(t, err)
		for i, e := range decoded {
			e.route = entries[i].route
			require.Equal(t, entries[i], e)
		}
	})
}
