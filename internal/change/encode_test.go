package change

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/simplifiedchinese"

	"github.com/sluice/sluice/internal/charset"
)

func TestNumbersAreWrittenAsStrconvDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	numbers := []uint64{math.MaxUint64, math.MaxInt64, math.MaxInt64 + 1}
	for power := uint64(1); power <= 1e18; power *= 10 {
		numbers = append(numbers, power-1, power, power+1, 10*power)
	}
	for range 20_000 {
		numbers = append(numbers, r.Uint64()>>r.IntN(64))
	}
	for i, n := range numbers {
		require.Equal(t, "x"+strconv.FormatUint(n, 10), string(AppendUint([]byte("x"), n)))
		require.Equal(t, strconv.FormatInt(-int64(n), 10), string(AppendInt(nil, -int64(n))))
		width := 1 + i%9
		require.Equal(t, fmt.Sprintf("%09d", n%1e9)[9-width:], string(AppendDigits(nil, uint32(n%1e9), width)))
	}
}

func TestGBKTextKeepsEveryCharacter(t *testing.T) {
	gbk, err := charset.Lookup("gbk")
	require.NoError(t, err)
	// The second bytes of the last two are a backslash and a letter.
	pieces := []string{"杭", "州市西湖区", "a", "12345678", `"`, `\`, "\n", "\x7f", "é", "，", "乗", "丄"}
	r := rand.New(rand.NewPCG(3, 4))
	var encoder TextEncoder
	for range 5000 {
		var want, got string
		for range r.IntN(12) {
			want += pieces[r.IntN(len(pieces))]
		}
		stored, err := simplifiedchinese.GBK.NewEncoder().Bytes([]byte(want))
		require.NoError(t, err)
		quoted, err := encoder.Append([]byte(" "), stored, gbk)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(quoted, &got), "%q", quoted)
		require.Equal(t, want, got)
		_, err = encoder.Append(nil, append(stored, 0xb0), gbk)
		require.Error(t, err, "half a character")
	}
}

func TestWholeLinesHoldNoDroppedEvent(t *testing.T) {
	var b Batch
	var row Row
	b.SetOrigin(Origin{})
	row.Reset(pairs)
	for number := range 4 {
		b.AddRow(Insert, nil, &row, number)
	}
	b.DropFunc(func(i int) bool { return i == 1 })
	taken := b.Take()
	require.Nil(t, taken.WholeLines(0, 2))
	require.Equal(t, fmt.Sprintf("%s\n%s\n", taken.Body(1), taken.Body(2)), string(taken.WholeLines(1, 2)))
}
