package soak_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testcanal"
)

// These tests show that the soak's checks can fail.

func (r *rig) awaitViolation() (violation error) {
	r.process.Await("a violation", func() bool {
		_, violation = r.checker.progress()
		return violation != nil
	})
	return violation
}

func TestAnEarlyCheckpointIsCaught(t *testing.T) {
	t.Parallel()
	server := testcanal.Start(t)
	r := newRig(t, rand.New(rand.NewPCG(0, 0)), func(t *testing.T, _ *rand.Rand) source { return canalSourceOn(t, server) })
	// A buffer acknowledges what the sink does not have yet.
	r.source.fields, r.sections = r.source.fields+", allow_unsafe: true", "buffer: {memory: {}}"
	r.sink.setMood(refusing)
	r.start(wholeBatches)
	r.await("the acknowledgements", server.AllAcked)
	r.kill()

	r.sections = ""
	r.start(wholeBatches)
	r.sink.setMood(healthy)
	r.write(r.load.transaction)
	require.ErrorIs(t, r.awaitViolation(), errSkipped)
	require.ErrorIs(t, r.checker.compare(r.load.rows), errStale)
}

func TestAReorderIsCaught(t *testing.T) {
	t.Parallel()
	r := newRig(t, rand.New(rand.NewPCG(0, 0)), canalSource)
	// Every change arrives, and every key ends right.
	r.start(wholeBatches + `, {mapping: 'root = content().string().split("\n").sort_by(line -> -1 * line.parse_json().after.n).join("\n")'}`)
	require.ErrorIs(t, r.awaitViolation(), errSkipped)
}

func TestChecker(t *testing.T) {
	l := newLoad(nil)
	history := []change{l.put(0), l.put(2), l.put(0), l.remove(2, false)}
	var e [5]event
	for _, c := range history {
		e[c.n] = event{c.op(), c.before, c.after}
	}
	snapshotOf := func(n int) event { return event{"snapshot", nil, e[n].After} }
	for name, c := range map[string]struct {
		partitions int
		events     []event
		want       error
	}{
		"in order":                    {1, []event{e[1], e[2], e[3], e[4]}, nil},
		"a repeat":                    {1, []event{e[1], e[2], e[3], e[1], e[2], e[3], e[4]}, nil},
		"partitions apart":            {2, []event{e[2], e[4], e[1], e[3]}, nil},
		"a current snapshot row":      {1, []event{e[1], e[2], snapshotOf(1), e[3], e[4]}, nil},
		"a swap":                      {1, []event{e[2], e[1], e[3], e[4]}, errSkipped},
		"a loss that is overwritten":  {1, []event{e[2], e[3], e[4]}, errSkipped},
		"a repeat that skips":         {1, []event{e[1], e[2], e[3], e[1], e[4]}, errSkipped},
		"an old snapshot row":         {1, []event{e[1], e[2], e[3], snapshotOf(1), e[4]}, errSkipped},
		"a snapshot row from ahead":   {1, []event{e[1], snapshotOf(3), e[2], e[3], e[4]}, errSkipped},
		"a lost end":                  {1, []event{e[1], e[2], e[3]}, errStale},
		"a deleted row that returns":  {1, []event{e[1], e[2], e[3], e[4], snapshotOf(2)}, errStale},
		"a wrong value":               {1, []event{{"insert", nil, &row{0, 1, "other"}}}, errUnwritten},
		"a row that was rolled back":  {1, []event{{"insert", nil, &row{-1, -1, "undone"}}}, errUnwritten},
		"an update with no old image": {1, []event{e[1], e[2], {"update", nil, e[3].After}}, errUnwritten},
	} {
		t.Run(name, func(t *testing.T) {
			checker := newChecker(c.partitions)
			checker.expect(history)
			checker.receive(c.events)
			_, err := checker.progress()
			if err == nil {
				err = checker.compare(l.rows)
			}
			require.ErrorIs(t, err, c.want)
		})
	}
}
