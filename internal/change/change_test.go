package change

import (
	"testing"

	"github.com/stretchr/testify/require"
)

var pairs = NewTable(Shape{
	Database: "shop", Name: `pa"irs`, Key: []int{1, 0},
	Columns: []Column{{Name: "a"}, {Name: "b"}, {Name: "v"}},
})

// image leaves out the columns whose value is empty.
func image(values ...string) *Row {
	row := &Row{}
	row.Reset(pairs)
	for i, value := range values {
		if value != "" {
			row.End(i, append(row.Begin(i), value...))
		}
	}
	return row
}

func TestEvents(t *testing.T) {
	const head, tail = `","database":"shop","table":"pa\"irs","key":`, `,"ts_ms":1000,"position":"binlog.000003:1540:2"}`
	for name, c := range map[string]struct {
		op            Op
		before, after *Row
		want          []string
	}{
		"insert": {Insert, nil, image("1", `"k"`, "null"), []string{
			`insert` + head + `{"b":"k","a":1},"before":null,"after":{"a":1,"b":"k","v":null}`,
		}},
		"minimal update": {Update, image("1", `"k"`), image("", "", "5"), []string{
			`update` + head + `{"b":"k","a":1},"before":{"a":1,"b":"k"},"after":{"v":5},"partial":true`,
		}},
		"key change": {Update, image("1", `"k"`, "5"), image("", `"K"`), []string{
			`delete` + head + `{"b":"k","a":1},"before":{"a":1,"b":"k","v":5},"after":null`,
			`insert` + head + `{"b":"K","a":1},"old_key":{"b":"k","a":1},"before":null,"after":{"b":"K"},"partial":true`,
		}},
		"key left out": {Insert, nil, image(), []string{`insert` + head + `null,"before":null,"after":{},"partial":true`}},
	} {
		var batch Batch
		batch.SetOrigin(Origin{TimeMS: 1000, Position: NewPosition("binlog.000003", 1540)})
		batch.AddRow(c.op, c.before, c.after, 2)
		require.Equal(t, len(c.want), batch.Len(), name)
		for i, want := range c.want {
			require.Equal(t, `{"op":"`+want+tail, string(batch.Body(i)), name)
			require.Equal(t, "binlog.000003:1540:2", batch.Position(i))
		}
	}
}

func TestMetadata(t *testing.T) {
	batch := Batch{FirstVersion: 40}
	id := TransactionID{Prefix: "0-1-", Sequence: 7}
	batch.SetOrigin(Origin{Position: NewPosition("f", 0), Transaction: id})
	batch.AddStatement(DDL, Name{Database: "shop"}, "DROP DATABASE shop", nil, 0)
	batch.AddRow(Delete, image("1", "2", "3"), nil, 0)
	batch.EndTransaction()
	require.Equal(t,
		`{"op":"ddl","database":"shop","table":null,"key":null,"before":null,"after":null,"sql":"DROP DATABASE shop","ts_ms":0,"position":"f:0:0"}`,
		string(batch.Body(0)))

	require.Equal(t, Metadata{Op: "ddl", Database: "shop", Table: "", Version: 40, Transaction: id}, batch.Metadata(0))
	require.Equal(t,
		Metadata{Op: "delete", Database: "shop", Table: `pa"irs`, Key: `{"b":2,"a":1}`, Version: 42, Transaction: id, EndsTransaction: true},
		batch.Metadata(1))
}

func TestMoments(t *testing.T) {
	m := Moment{Year: -44, Month: 3, Day: 15, Hour: 838, Minute: 5, Nanosecond: 50_000_000, Negative: true, Digits: 3}
	require.Equal(t, `"-0044-03-15"`, string(m.AppendDate(nil)))
	require.Equal(t, `"-838:05:00.050"`, string(m.AppendTime(nil)))
	require.Equal(t, `"0000-00-00T00:00:00Z"`, string((&Moment{}).AppendTimestamp(nil)))
}

func TestSpansAreTheSameWhetherParsedOrNot(t *testing.T) {
	table := NewTable(Shape{Database: "shop", Name: "t", Columns: []Column{{Name: "id"}}, Key: []int{0}})
	var row Row
	row.Reset(table)
	row.End(0, append(row.Begin(0), '7'))
	var batch Batch
	batch.SetOrigin(Origin{})
	batch.AddRow(Snapshot, nil, &row, 0)
	for _, body := range [][]byte{batch.Body(0), []byte(string(batch.Body(0))), []byte(` { "after" : {"id":7}, "before": null, "op": "snapshot"}`)} {
		e, err := Read(body, &batch, 0)
		require.NoError(t, err)
		at := func(s Span) string { return string(body[s.Start:s.End]) }
		require.Equal(t, []string{`"snapshot"`, "null", `{"id":7}`}, []string{at(e.OpSpan), at(e.BeforeSpan), at(e.AfterSpan)})
	}
}

func TestAnEffectStaysWithItsOwnStatement(t *testing.T) {
	var batch Batch
	batch.SetOrigin(Origin{})
	drop := &Effect{Action: Drops, RemovesRows: true}
	batch.AddStatement(DDL, Name{Database: "shop", Table: "a"}, "DROP TABLE a", drop, 0)
	batch.AddStatement(DDL, Name{Database: "shop", Table: "b"}, "ALTER TABLE b FORCE", &Effect{}, 1)
	require.True(t, batch.Metadata(0).RemovesRows)
	require.False(t, batch.Metadata(1).RemovesRows)

	e, err := Read(batch.Body(0), &batch, 0)
	require.NoError(t, err)
	require.Same(t, drop, e.Effect)

	// After archive and unarchive, each message has the context of the first.
	e, err = Read(batch.Body(1), &batch, 0)
	require.NoError(t, err)
	require.Nil(t, e.Effect)
}
