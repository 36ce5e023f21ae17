package mysqlbinlog

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/testkit/testbinary"
)

// describe has all that a stream reads of a group.
func describe(tb testing.TB, g *binlog.Group) string {
	sum := sha256.New()
	var event binlog.Event
	require.NoError(tb, g.Each(&event, func() error {
		fmt.Fprintln(sum, event.Type, event.Time, event.ServerID, event.Offset, event.Ordinal)
		_, err := sum.Write(event.Body)
		return err
	}))
	return fmt.Sprint(g.Kind, g.Start, g.End, g.Format, g.GTID, g.Time, g.Clock, g.Thread, g.XID, g.InTransaction, g.Previous, hex.EncodeToString(sum.Sum(nil)))
}

func requireReplay(tb testing.TB, recording *binlog.Recording, want []string) {
	require.Equal(tb, len(want), recording.Len())
	for _, text := range want {
		g, err := recording.Next()
		require.NoError(tb, err)
		require.Equal(tb, text, describe(tb, g))
	}
}

func TestARecordingGivesBackEveryGroupThatHadRoom(t *testing.T) {
	testbinary.NeedSpareDisk(t)
	random := rand.New(rand.NewPCG(1, 2))
	for i, path := range recordings {
		const inMemory, buffer = 4 << 20, 256 << 10
		limit := inMemory + random.Int64N(2<<20)
		recording := binlog.NewRecording(t.TempDir(), limit, i == 1)
		stream, err := binlog.OpenFiles([]string{path}, binlog.Position{})
		require.NoError(t, err)
		groups := binlog.NewAssembler(stream, "", func([]byte) bool { return true })
		recording.Bound(groups)
		groups.Close()
		var want []string
		for err == nil {
			_ = eachGroup(t, path, func(g *binlog.Group, _ bool) {
				if err != nil || random.IntN(4) == 0 {
					return
				}
				err = recording.Add(g)
				if err == nil {
					want = append(want, describe(t, g))
				}
			})
		}
		require.ErrorIs(t, err, binlog.ErrNoRoom)
		require.InDelta(t, limit, recording.Size(), buffer)
		requireReplay(t, recording, want)
		recording.Close()
	}
}
