package delivery

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBatchesKeepToAStride(t *testing.T) {
	p := newPace(4096)
	var sizes []int
	for range 9 {
		p.succeeded(p.next(), time.Millisecond, 800)
		sizes = append(sizes, p.next())
	}
	require.GreaterOrEqual(t, sizes[0], 800)
	for _, size := range sizes {
		require.Zero(t, size%800)
	}
	require.Equal(t, 4000, p.next())

	p.failed(4, nobody)
	p.succeeded(p.next(), time.Millisecond, 800)
	require.Equal(t, 3, p.next(), "after a failure it grows slowly again")
}
