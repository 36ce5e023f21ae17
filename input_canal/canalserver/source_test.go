package canalserver

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/status"
	"github.com/sluice/sluice/internal/testkit/testcanal"
)

func TestCheckChangesNothing(t *testing.T) {
	server := testcanal.Start(t)
	server.RequireLogin("canal", "right")
	server.Append(testcanal.NewLog().Insert(orders, row{"1", "a"}))
	check := func(fields string) error {
		s, err := readSettings(t, "{addresses: ['"+server.Addr+"'], user: canal, "+fields+"}")
		require.NoError(t, err)
		return (&source{settings: s}).Check(t.Context()).Err()
	}
	require.NoError(t, check("destination: example, password: right"))
	require.ErrorContains(t, check("destination: example, password: wrong"), "canal.passwd")
	require.ErrorContains(t, check("destination: other, password: right"), "canal.destinations")
	state := server.State()
	require.Zero(t, state.Read)
	require.Empty(t, state.Filter)
}

func TestStateFollowsDeliveryAndTheServer(t *testing.T) {
	c := decodeAll(t, "", testcanal.NewLog().Insert(orders, row{"1", "a"}, row{"2", "b"}))
	r := c.progress.report
	require.Equal(t, status.Source{Position: "binlog.000001:4:1"}, r.State())

	done := r.await(-time.Hour)
	require.Greater(t, time.Since(r.State().WaitingSince), 59*time.Minute, "a late answer is silence")
	done(false)
	require.Zero(t, r.State().StoredAt)

	done = r.await(time.Hour)
	require.WithinRange(t, r.State().WaitingSince, time.Now().Add(-time.Minute), time.Now().Add(time.Minute), "a held fetch is not")
	done(true)
	require.NotZero(t, r.State().StoredAt)
	require.Zero(t, r.State().WaitingSince)
}
