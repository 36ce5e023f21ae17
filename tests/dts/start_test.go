package dts_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testdts"
)

const (
	byFile     = "by the position in the local file"
	byServer   = "by the position in the DTS server"
	byUser     = "by the position in the user store"
	byTime     = "by start_from: "
	byEarliest = "by start_from: earliest"
	force      = "force_start: true"
)

type startCase struct {
	name     string
	settings []string
	held     held
	// from is the first row, which is also its second, and log names its origin.
	from int
	log  string
}

// The store holds seconds 10 to 19.
func TestWhereAProcessStarts(t *testing.T) {
	t.Parallel()
	at12, empty := startFrom(12), everywhere(none)
	for _, c := range []startCase{
		{"assign first start", []string{assign, at12}, empty, 12, byTime},
		{"assign first start with no time", []string{assign}, empty, 10, byEarliest},
		{"assign with the SDK's seconds@offset", []string{assign, "start_from: 1718000013@1"}, empty, 13, byTime},
		{"assign forced", []string{assign, at12, force}, held{15, 14, 13}, 12, byTime},
		{"assign file", []string{assign, at12}, held{15, 16, 14}, 15, byFile},
		{"assign server", []string{assign, at12}, held{none, 16, 14}, 16, byServer},
		{"assign user store", []string{assign, at12}, held{none, none, 14}, 14, byUser},
		{"assign expired file", []string{assign, at12}, held{9, 16, 14}, 16, byServer},
		{"assign expired file and server", []string{assign, at12}, held{9, 8, 14}, 14, byUser},
		{"subscribe first start", []string{subscribe, at12}, empty, 12, byTime},
		{"subscribe user store", []string{subscribe, at12}, held{13, 16, 14}, 14, byUser},
		{"subscribe server", []string{subscribe, at12}, held{13, 16, none}, 16, byServer},
		{"subscribe expired user store", []string{subscribe, at12}, held{13, 16, 9}, 16, byServer},
		{"subscribe start_from", []string{subscribe, at12}, held{15, none, none}, 12, byTime},
		{"subscribe start of the DStore", []string{subscribe}, held{15, none, none}, 10, byEarliest},
		{"subscribe forced", []string{subscribe, at12, force}, held{13, 16, 14}, 14, byUser},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, append(c.settings, stopAtEnd)...)
			r.dts.Append(rows(10, 19, 1)...)
			r.store(c.held)
			process := r.Start().Succeeds()
			require.Equal(t, sequence(c.from, 19), idsOf(t, process.Lines()))
			require.Contains(t, process.Log(), c.log)
			require.Equal(t, everywhere(19), r.stored())
		})
	}
}

// The process has read seconds 10 to 19 when DTS switches to a store with 10 to 20.
func TestWhereAReconnectStarts(t *testing.T) {
	t.Parallel()
	at12 := startFrom(12)
	for _, c := range []startCase{
		{"assign user store", []string{assign, at12}, held{15, 16, 14}, 14, byUser},
		{"assign forced", []string{assign, at12, force}, held{15, 16, 14}, 14, byUser},
		{"assign file", []string{assign, at12}, held{15, 16, none}, 15, byFile},
		{"assign expired user store", []string{assign, at12}, held{15, 16, 9}, 15, byFile},
		{"assign start_from", []string{assign, at12}, held{none, 16, none}, 12, byTime},
		{"subscribe user store", []string{subscribe, at12}, held{15, 16, 14}, 14, byUser},
		{"subscribe server", []string{subscribe, at12}, held{15, 16, none}, 16, byServer},
		{"subscribe start_from", []string{subscribe, at12}, held{15, none, none}, 12, byTime},
		{"subscribe start of the DStore", []string{subscribe}, held{15, none, none}, 10, byEarliest},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, c.settings...)
			r.dts.Append(rows(10, 19, 1)...)
			process := r.Start()
			r.awaitStored(process, 19)
			before := len(awaitID(t, process, 19))

			next := r.dts.NewDStore()
			next.Append(rows(10, 20, 1)...)
			if c.held.server != none {
				next.Commit(77777, fmt.Sprint(epoch+c.held.server))
			}
			r.store(held{c.held.file, none, c.held.user})
			r.dts.Switch(next)

			require.Equal(t, sequence(c.from, 20), awaitID(t, process, 20)[before:])
			_, log, _ := strings.Cut(process.Stop().Log(), "Reading DStore "+next.ID)
			require.Contains(t, log, c.log)
		})
	}
}

const retained = "DTS holds 1718000010 (2024-06-10T06:13:30Z) to 1718000019 (2024-06-10T06:13:39Z)"

func TestOutOfRangeStopsAndPrintsTheRange(t *testing.T) {
	t.Parallel()
	for _, c := range []startCase{
		{name: "early time", settings: []string{assign, startFrom(9)}, held: everywhere(none), log: "the start time 1718000009"},
		{name: "late time", settings: []string{subscribe, startFrom(20)}, held: everywhere(none), log: "the start time 1718000020"},
		{name: "assign", settings: []string{assign, startFrom(12)}, held: held{7, 8, 9}, log: "the stored position is out of range"},
		{name: "subscribe", settings: []string{subscribe}, held: held{none, 8, 9}, log: "the stored position is out of range"},
		{name: "subscribe with only a file", settings: []string{subscribe}, held: held{7, none, none}, log: "the stored position is out of range"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, c.settings...)
			r.dts.Append(rows(10, 19, 1)...)
			r.store(c.held)
			require.Empty(t, r.Start().FailsWith(c.log, retained).Lines())
			require.Equal(t, c.held, r.stored())
		})
	}
}

func TestRestartRepeatsNothingAndStopsAtExpiredRecords(t *testing.T) {
	eachMode(t, func(t *testing.T, mode string) {
		r := newRig(t, mode, stopAtEnd)
		r.dts.Append(rows(0, 4, 100)...)
		require.Equal(t, sequence(0, 4), idsOf(t, r.Start().Succeeds().Lines()))
		r.dts.Append(rows(5, 9, 100)...)
		r.dts.Expire(5)
		require.Equal(t, sequence(5, 9), idsOf(t, r.Start().Succeeds().Lines()))

		// Row 10 is gone, though the stored second is still there.
		r.dts.Append(rows(10, 14, 100)...)
		r.dts.Expire(11)
		require.Empty(t, r.Start().FailsWith("out of range").Lines())
	})
}

func TestASubscriberWithNoUserStoreRestartsExactly(t *testing.T) {
	r := newRig(t)
	r.Configure("input: {aliyun_dts: {%s, %s, %s}}", r.dts.Fields(), subscribe, stopAtEnd)
	for _, first := range []int{0, 5} {
		r.dts.Append(rows(first, first+4, 100)...)
		require.Equal(t, sequence(first, first+4), idsOf(t, r.Start().Succeeds().Lines()))
	}
}

func TestAnUnreachableStoreIsWaitedFor(t *testing.T) {
	eachMode(t, func(t *testing.T, mode string) {
		r := newRig(t, mode, startFrom(17))
		r.dts.Append(rows(10, 19, 1)...)
		r.store(held{none, none, 14})
		r.redis.Stop()
		process := r.Start()
		process.AwaitLog("on Redis " + r.redis.Addr)
		require.Empty(t, process.Lines())
		r.redis.Start(t)
		require.Equal(t, sequence(14, 19), awaitID(t, process, 19))
	})
}

func TestAnEmptyDStoreIsReadOnceItFills(t *testing.T) {
	r := newRig(t)
	process := r.Start().AwaitReady()
	r.dts.Append(rows(0, 2, 1)...)
	require.Equal(t, sequence(0, 2), awaitID(t, process, 2))
	r.awaitStored(process, 2)
}

func TestAnUnusableCheckpointIsNeverAFreshStart(t *testing.T) {
	r := newRig(t, stopAtEnd)
	r.dts.Append(rows(0, 4, 1)...)
	r.Start().Succeeds()
	own := r.readFile()
	for content, cause := range map[string]string{
		"":               "damaged",
		own[:len(own)/2]: "damaged",
		strings.Replace(own, `"offset":4`, `"offset":3`, 1):   "checksum",
		strings.Replace(own, `"version":1`, `"version":2`, 1): "later release",
		strings.Replace(own, testdts.Topic, "another", 1):     "not the checkpoint of group",
	} {
		r.writeFile(content)
		require.Empty(t, r.Start().FailsWith(cause, r.filePath()[len(r.Dir)+1:]).Lines())
	}
}
