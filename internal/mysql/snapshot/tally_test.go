package snapshot

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/rows"
	"github.com/sluice/sluice/internal/mysql/server"
)

func at(offset uint64) binlog.Position { return binlog.Position{File: "binlog.000001", Offset: offset} }

func TestWhichChangesAreInDoubt(t *testing.T) {
	seen := tally{table: documentsTable(t)}
	for _, group := range []uint64{10, 20, 20, 30, 30, 40} {
		seen.add(at(group), rows.Change{Op: change.Insert, After: documentsRow(seen.table, "1", "1", "1", "1")})
	}
	for _, c := range []struct {
		from                uint64
		floor, unsure, want int
	}{{50, 0, 0, 6}, {40, 0, 0, 5}, {35, 0, 1, 3}, {40, 0, 2, 1}, {50, 0, math.MaxInt, 0}, {50, 3, 3, 3}, {10, 5, 0, 5}} {
		require.Equal(t, c.want, seen.firstInDoubt(c.floor, server.View{From: at(c.from), Unsure: c.unsure}), c)
	}
}

func TestWhichRowsAreEqual(t *testing.T) {
	share := func(isLastVirtual bool, values ...string) bool {
		seen := tally{table: documentsTable(t)}
		seen.table.inServerZone, seen.table.definition.Columns[3].Virtual = isLastVirtual, isLastVirtual
		seen.add(at(10), rows.Change{Op: change.Insert, After: documentsRow(seen.table, "1", "2", "null", "null")})
		seen.add(at(20), rows.Change{Op: change.Delete, Before: documentsRow(seen.table, values...)})
		require.True(t, seen.isKnownFrom(0))
		return seen.shareARow(&view{from: 0, to: 1}, &view{from: 1, to: 2})
	}
	for _, isLastVirtual := range []bool{false, true} {
		require.True(t, share(isLastVirtual, "1", "2", "null", "null"))
		require.False(t, share(isLastVirtual, "1", "3", "null", "null"))
		require.False(t, share(isLastVirtual, "1", "2", "NULL", "null"))
		require.Equal(t, isLastVirtual, share(isLastVirtual, "1", "2", "null", "4"))
	}
}

func TestAPartialRowIsNotKnown(t *testing.T) {
	seen := tally{table: documentsTable(t)}
	seen.add(at(10), rows.Change{Op: change.Insert, After: documentsRow(seen.table, "1")})
	seen.add(at(20), rows.Change{Op: change.Insert, After: documentsRow(seen.table, "1", "1", "1", "1")})
	require.False(t, seen.isKnownFrom(0))
	require.True(t, seen.isKnownFrom(1))
}
