package change

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

type wholeRow struct {
	table  *Table
	values []string
}

func (r wholeRow) AppendMembers(dst []byte) ([]byte, []Span) {
	origin, key := len(dst), make([]Span, len(r.table.Key))
	for i, value := range r.values {
		label, start := r.table.Label(i), len(dst)
		dst = append(label.AppendTo(dst), value...)
		if part := slices.Index(r.table.Key, i); part >= 0 {
			key[part] = Span{uint32(start - origin), uint32(len(dst) - origin)}
		}
	}
	return dst, key
}

func TestARowThatIsWrittenInPlaceIsTheSame(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	columns := []Column{{Name: "a"}, {Name: "a name that is longer than most"}, {Name: `c"`}}
	for range 300 {
		var want, got Batch
		want.SetOrigin(Origin{})
		got.SetOrigin(Origin{})
		table := NewTable(Shape{Name: "t", Columns: columns, Key: r.Perm(3)[:r.IntN(4)]})
		for number := range 20 {
			var row Row
			row.Reset(table)
			whole := wholeRow{table: table}
			for i := range columns {
				whole.values = append(whole.values, strconv.Quote(strings.Repeat(strconv.Itoa(i), r.IntN(3)*r.IntN(100))))
				row.End(i, append(row.Begin(i), whole.values[i]...))
			}
			want.AddRow(Snapshot, nil, &row, number)
			got.AddSnapshot(table, whole, number)
		}
		require.Equal(t, string(want.text), string(got.text))
		require.Equal(t, want.events, got.events)
	}
}
