package change

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// nullImage holds JSON's null in these columns, and NULL in the others.
func nullImage(columns []int) *Row {
	row := image("null", "null", "null")
	for _, column := range columns {
		row.NoteJSON(column)
	}
	return row
}

func TestJSONNullsStayWithTheirEvents(t *testing.T) {
	r, choices := rand.New(rand.NewPCG(7, 8)), [][]int{nil, nil, nil, {2}, {0, 2}}
	check := func(b *Batch, want [][2][]int) {
		require.Equal(t, len(want), b.Len())
		for i := range want {
			e, err := Read(b.Body(i), b, i)
			require.NoError(t, err)
			before, after := e.JSONNulls()
			require.Equal(t, want[i], [2][]int{before, after})
		}
	}
	var batch, taken Batch
	var want, wantTaken [][2][]int
	batch.SetOrigin(Origin{})
	for range 5000 {
		switch n := r.IntN(len(want) + 1); r.IntN(16) {
		case 0:
			batch.Truncate(n)
			want = want[:n]
		case 1:
			batch.DropFirst(n)
			want = want[n:]
		case 2:
			batch.DropFunc(func(i int) bool { return i == n })
			want = slices.Delete(want, n, min(n+1, len(want)))
		case 3:
			taken, wantTaken, want = batch.Take(), want, nil
		default:
			images := [2][]int{choices[r.IntN(len(choices))], choices[r.IntN(len(choices))]}
			batch.AddRow(Update, nullImage(images[0]), nullImage(images[1]), 0)
			want = append(want, images)
		}
		check(&batch, want)
		check(&taken, wantTaken)
	}
}

func TestJSONNullsOfAKeyChange(t *testing.T) {
	before, after := image("1", "2", "null"), image("1", "3", "null")
	after.NoteJSON(1)
	after.NoteJSON(2)
	var batch Batch
	batch.SetOrigin(Origin{})
	batch.AddRow(Update, before, after, 0)
	read := func(body []byte, i int) [2][]int {
		e, err := Read(body, &batch, i)
		require.NoError(t, err)
		before, after := e.JSONNulls()
		return [2][]int{before, after}
	}
	require.Equal(t, [2][]int{}, read(batch.Body(0), 0))
	require.Equal(t, [2][]int{nil, {2}}, read(bytes.Clone(batch.Body(1)), 1))
	require.Equal(t, [2][]int{}, read([]byte(`{"op":"insert","position":"another:4:0"}`), 1))
}
