package message

import (
	"errors"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/lane"
)

func TestAResultOfManyMessagesBlamesTheOneAtItsPlace(t *testing.T) {
	of := &segment{attempt: &Attempt{Ticket: &lane.Ticket{Count: 30}}}
	var batch service.MessageBatch
	add := func(first int32, results int) {
		source := service.NewMessage(nil).WithContext(&Stamp{segment: of, inBatch: first})
		for range results {
			batch = append(batch, source.WithContext(AsMerged(source)))
		}
	}
	add(0, 10)  // one from each message
	add(10, 20) // two from each
	add(20, 5)  // one from every other
	for index, want := range map[int]int{0: 0, 7: 7, 9: 9, 10: 10, 15: 12, 29: 19, 30: 20, 34: 28} {
		named, _ := errors.AsType[*blamed](BlameAt(batch, index, errors.New("refused")))
		require.Equal(t, want, named.suspect, index)
	}
}
