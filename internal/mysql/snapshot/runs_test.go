package snapshot

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/rows"
	"github.com/sluice/sluice/internal/mysql/schema"
)

func documentsTable(t *testing.T) *Table {
	shape := change.Shape{Key: []int{0}, Columns: []change.Column{
		{Name: "id", Kind: change.KindInteger}, {Name: "a", Kind: change.KindJSON}, {Name: "b", Kind: change.KindJSON}, {Name: "c", Kind: change.KindJSON},
	}}
	table := &Table{Shape: change.NewTable(shape), definition: &schema.Table{Columns: make([]schema.Column, len(shape.Columns))}}
	require.NoError(t, table.compileColumns())
	return table
}

// documentsRow takes "NULL" for SQL's, and leaves out a column whose value is empty.
func documentsRow(table *Table, values ...string) *change.Row {
	row := &change.Row{}
	row.Reset(table.Shape)
	for i, value := range values {
		if value == "NULL" {
			row.SetNull(i)
		} else if value != "" {
			row.End(i, append(row.Begin(i), value...))
			row.NoteJSON(i)
		}
	}
	return row
}

func TestAWindowKeepsJSONsNullApartFromNULL(t *testing.T) {
	table := documentsTable(t)
	var w window
	var events change.Batch
	events.SetOrigin(change.Origin{})
	update := rows.Change{Op: change.Update, Before: documentsRow(table, "1"), After: documentsRow(table, "", "NULL", "", "null")}
	events.AddRow(update.Op, update.Before, update.After, 0)
	w.add(update, &events)

	var sent change.Batch
	runs := (&shared{limits: Limits{ChunkRows: 9, RunText: 1 << 10}}).newRunWriter(table, w.edits, change.Origin{}, new(change.Batch), Output{Send: func(run Run) error {
		sent = run.Batch
		return nil
	}})
	require.NoError(t, runs.decoder.Columns([]byte{mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_JSON, mysql.MYSQL_TYPE_JSON, mysql.MYSQL_TYPE_JSON}))
	const lastIsNULL, twoNulls = "\x20", "\x04null\x04null"
	require.NoError(t, runs.add([]byte(lastIsNULL+"\x01"+twoNulls)))
	require.NoError(t, runs.add([]byte(lastIsNULL+"\x02"+twoNulls)))
	require.NoError(t, runs.flush())
	for i, want := range [][]int{{2, 3}, {1, 2}} {
		require.Contains(t, string(sent.After(i)), `"a":null,"b":null,"c":null}`)
		_, after := sent.JSONNulls(i)
		require.Equal(t, want, after)
	}
}
