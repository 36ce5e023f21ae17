package snapshot

import (
	"encoding/json"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/schema"
)

// FuzzRows wants JSON or a refusal, and the same verdict from both readers of a row.
func FuzzRows(f *testing.F) {
	kinds := []change.Kind{change.KindInteger, change.KindText, change.KindInteger, change.KindDecimal, change.KindDateTime, change.KindInteger, change.KindJSON}
	types := []byte{
		mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_VAR_STRING, mysql.MYSQL_TYPE_LONGLONG, mysql.MYSQL_TYPE_NEWDECIMAL,
		mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_JSON,
	}
	shape := change.Shape{Key: []int{2, 1}}
	for i, kind := range kinds {
		shape.Columns = append(shape.Columns, change.Column{Name: string(rune('a' + i)), Kind: kind})
	}
	table := &Table{Shape: change.NewTable(shape), definition: &schema.Table{Columns: make([]schema.Column, len(kinds))}}
	require.NoError(f, table.compileColumns())
	const whole = "\x00\x00" + "\xff\xff\xff\xff" + "\xfc\x04\x00text" + "\x01\x00\x00\x00\x00\x00\x00\x00" + "\x06001.50" + "\x04\xea\x07\x01\x02" + "\x07" + "\x02{}"
	for end := range len(whole) + 2 {
		f.Add([]byte(whole + "!")[:end])
	}
	f.Fuzz(func(t *testing.T, row []byte) {
		d := table.newDecoder()
		require.NoError(t, d.Columns(types))
		d.row = row
		var batch change.Batch
		batch.SetOrigin(change.Origin{})
		batch.AddSnapshot(table.Shape, d, 0)
		_, err := d.split(row)
		require.Equal(t, err != nil, d.isMisfit)
		require.True(t, d.isMisfit || json.Valid(batch.Body(0)), "%s", batch.Body(0))
		if string(row) == whole {
			require.Equal(t, `{"a":-1,"b":"text","c":1,"d":"1.50","e":"2026-01-02T00:00:00","f":7,"g":{}}`, string(batch.After(0)))
		}
	})
}
