package soak_test

import (
	"encoding/json"
	"fmt"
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

func newControl(t *testing.T, l layout) *rig {
	t.Parallel()
	return newRig(t, rand.New(rand.NewPCG(0, 0)), l)
}

func TestAnEarlyCheckpointIsCaught(t *testing.T) {
	server := testcanal.Start(t)
	r := newControl(t, layout{source: func(t *testing.T, _ *rand.Rand) source { return canalSourceOn(t, server) }})
	// A buffer acknowledges what the sink does not have yet.
	r.source.fields, r.sections = r.source.fields+", allow_unsafe: true", "buffer: {memory: {}}"
	r.sink.temper.setMood(refusing)
	r.start()
	r.await("the acknowledgements", server.AllAcked)
	r.kill()

	r.sections = ""
	r.start()
	r.sink.temper.setMood(healthy)
	r.write(r.load.transaction)
	require.ErrorIs(t, r.awaitViolation(), errSkipped)
	require.ErrorIs(t, r.checker.compare(r.load.rows), errStale)
}

// With more lanes than it is told of, every change arrives and every key ends right.
func TestAReorderBetweenKeysIsCaught(t *testing.T) {
	r := newControl(t, layout{source: canalSource})
	r.layout.hasLanes = true
	r.start()
	require.ErrorIs(t, r.awaitViolation(), errSkipped)
}

// twoVersions are changes 1001 to 1003: two of one key, and one of another.
func (l *load) twoVersions() []change { return []change{l.put(0), l.put(0), l.put(2)} }

func TestEachSinkShowsALossAndAReorder(t *testing.T) {
	for name, start := range map[string]sinkStarter{
		"http_client": nil, "redis": redisSink, "kafka": kafkaSink, "search": searchSink, "line-protocol": lineProtocolSink,
	} {
		run := func(t *testing.T, mapping string) *rig {
			r := newControl(t, layout{canalSource, start, start == nil})
			r.processors = fmt.Sprintf("{mapping: %q},", mapping)
			r.start()
			r.write(r.load.twoVersions)
			return r
		}
		t.Run(name+"/swap", func(t *testing.T) {
			r := run(t, `root = this
				root.after = if this.after.n == 1001 { `+rowOf(0, 1002).json()+` } else if this.after.n == 1002 { `+rowOf(0, 1001).json()+` }
				root.before = if this.after.n == 1001 { `+rowOf(0, 1001).json()+` }`)
			require.ErrorIs(t, r.awaitViolation(), errSkipped)
		})
		t.Run(name+"/lost-end", func(t *testing.T) {
			r := run(t, "root = if this.after.n == 1002 { deleted() }")
			r.await("all other changes", func() bool {
				events, _ := r.checker.progress()
				return events == r.load.count-1
			})
			require.False(t, r.checker.mark()())
			require.ErrorContains(t, r.checker.compare(r.load.rows), "key 0 ")
			if r.sink.rows != nil {
				stored := r.sink.rows()
				require.ErrorIs(t, compareRows(stored, r.load.rows), errStale)
				require.NoError(t, r.checker.compare(stored))
			}
		})
	}
}

func (r *row) json() string {
	text, _ := json.Marshal(r) // its types cannot fail
	return string(text)
}

// verdict is the first violation, or else whether the sink ends equal to the source.
func verdict(c *checker, l *load, history []change, events []event) error {
	c.expect(history)
	c.receive(events)
	if _, err := c.progress(); err != nil {
		return err
	}
	return c.compare(l.rows)
}

// eventsOf is indexed by the changes' numbers.
func eventsOf(history []change) []event {
	events := make([]event, 1)
	for _, c := range history {
		events = append(events, c.event())
	}
	return events
}

func TestChecker(t *testing.T) {
	l := newLoad(nil)
	history := []change{l.put(0), l.put(2), l.put(0), l.remove(2)}
	e := eventsOf(history)
	snapshotOf := func(n int) event { return event{Op: "snapshot", After: e[n].After} }
	setOf := func(n int) event { return event{Op: set, After: e[n].After} }
	unsetOf := func(id int) event { return event{Op: unset, Before: &row{ID: id}} }
	for name, c := range map[string]struct {
		streams int
		events  []event
		want    error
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
		"a wrong value":               {1, []event{{Op: "insert", After: &row{0, 1, "other"}}}, errUnwritten},
		"a row that was rolled back":  {1, []event{{Op: "insert", After: &row{-1, -1, "undone"}}}, errUnwritten},
		"an update with no old image": {1, []event{e[1], e[2], {Op: "update", After: e[3].After}}, errUnwritten},
		"a store, with a repeat":      {eachKey, []event{setOf(2), unsetOf(2), setOf(1), unsetOf(2), setOf(3)}, nil},
		"a swap within a key":         {eachKey, []event{setOf(3), setOf(1)}, errSkipped},
		"a delete that overtakes":     {eachKey, []event{unsetOf(2), setOf(2)}, errSkipped},
		"a delete that was not made":  {eachKey, []event{setOf(1), unsetOf(0)}, errUnwritten},
		"a late write":                {eachKey, []event{setOf(1), setOf(2), setOf(3), unsetOf(2), setOf(1)}, errStale},
	} {
		t.Run(name, func(t *testing.T) {
			require.ErrorIs(t, verdict(newChecker(order{streams: c.streams}), l, history, c.events), c.want)
		})
	}
	t.Run("an early write has to come again", func(t *testing.T) {
		c := newChecker(order{streams: eachKey})
		c.allowEarly(true)
		require.NoError(t, verdict(c, l, history, []event{unsetOf(2), setOf(1), setOf(2), unsetOf(2), setOf(1), setOf(3)}))
		c = newChecker(order{streams: eachKey})
		c.allowEarly(true)
		require.ErrorIs(t, verdict(c, l, history, []event{setOf(3), setOf(1), setOf(2), unsetOf(2)}), errStale)
		require.False(t, c.mark()())
	})
}

func TestCheckerOfBarriers(t *testing.T) {
	l := newLoad(nil)
	history := append([]change{l.put(2), l.put(4), l.truncate(), l.put(6), l.alter(), l.put(8)}, l.move(6, 10)...)
	e := eventsOf(history)
	for name, c := range map[string]struct {
		numbers []int
		want    error
	}{
		"keys apart between barriers":     {[]int{2, 1, 3, 4, 5, 7, 6, 8}, nil},
		"a repeat":                        {[]int{1, 2, 3, 4, 2, 3, 4, 5, 6, 7, 8}, nil},
		"a truncate that overtakes":       {[]int{1, 3, 2}, errSkipped},
		"a row that overtakes a truncate": {[]int{1, 2, 4, 3}, errSkipped},
		"a row that overtakes DDL":        {[]int{1, 2, 3, 4, 6, 5}, errSkipped},
		"a new key that overtakes":        {[]int{1, 2, 3, 4, 5, 6, 8, 7}, errSkipped},
		"a repeat that skips a barrier":   {[]int{1, 2, 3, 2, 4}, errSkipped},
		"a truncate repeated alone":       {[]int{1, 2, 3, 4, 3, 5}, errSkipped},
	} {
		t.Run(name, func(t *testing.T) {
			var events []event
			for _, n := range c.numbers {
				events = append(events, e[n])
			}
			require.ErrorIs(t, verdict(newChecker(order{eachKey, true}), l, history, events), c.want)
		})
	}
}
