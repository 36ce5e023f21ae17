package plugin

import (
	"errors"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
)

func TestAResultOfManyMessagesBlamesTheOneAtItsPlace(t *testing.T) {
	of := &segment{ticket: &ticket{count: 30}}
	var batch service.MessageBatch
	add := func(first int32, results int) {
		ctx := merged(&stamp{segment: of, inBatch: first})
		for range results {
			batch = append(batch, service.NewMessage(nil).WithContext(ctx))
		}
	}
	add(0, 10)  // one from each message
	add(10, 20) // two from each
	add(20, 5)  // one from every other
	for index, want := range map[int]int{0: 0, 7: 7, 9: 9, 10: 10, 15: 12, 29: 19, 30: 20, 34: 28} {
		of.ticket.err = nil
		fail(batch, BlameAt(batch, index, errors.New("refused")))
		suspect, _ := of.ticket.verdict()
		require.Equal(t, want, suspect, index)
	}
}
