// Package testfeed delivers a made-up history of changes through real lanes, in the
// test's own process, so that a test can act on the sink while batches are in flight.
package testfeed

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
)

const patience = 90 * time.Second

// Change is one of the table t. With no Row it is a delete, and with no ID a truncate.
type Change struct{ ID, Row string }

// History is changes in order. The version of each is its index plus one.
type History []Change

// NewHistory has rows of about 200 bytes, {"n":INDEX,...}. A quarter of its changes go to
// three hot rows. Each other row changes a few times within about a thousand changes and
// then never again, so a fault anywhere in the history shows at its end.
func NewHistory(seed uint64, count int) History {
	random, history := rand.New(rand.NewPCG(seed, 0)), make(History, count)
	for n := range history {
		id := 3 + n/5 + random.IntN(200)
		if random.IntN(4) == 0 {
			id = random.IntN(3)
		}
		history[n].ID = strconv.Itoa(id)
		if random.IntN(6) > 0 {
			history[n].Row = fmt.Sprintf(`{"n":%d,"text":"%0180d"}`, n, 0)
		}
	}
	return history
}

// Rows is the table at the end, by id.
func (h History) Rows() map[string]string {
	rows := map[string]string{}
	for _, c := range h {
		switch {
		case c.ID == "":
			clear(rows)
		case c.Row == "":
			delete(rows, c.ID)
		default:
			rows[c.ID] = c.Row
		}
	}
	return rows
}

// Without leaves out the changes that have this row.
func (h History) Without(row string) History {
	return slices.DeleteFunc(slices.Clone(h), func(c Change) bool { return c.Row == row })
}

// RequireCopy names the first few rows that differ from those at the history's end.
func (h History) RequireCopy(tb testing.TB, copies map[string]string) {
	tb.Helper()
	rows := h.Rows()
	var differences []string
	for id, row := range rows {
		if copies[id] != row {
			differences = append(differences, fmt.Sprintf("%s is %.12q, not %.12q", id, copies[id], row))
		}
	}
	require.Empty(tb, differences[:min(len(differences), 5)], "%d rows differ", len(differences))
	require.Equal(tb, len(rows), len(copies), "deleted rows are there")
}

type chunk struct {
	history      History
	first, count int
}

var _ message.Keyed = chunk{}

func (c chunk) Len() int              { return c.count }
func (c chunk) Size() int             { return 256 * c.count }
func (c chunk) Position(i int) string { return "change " + strconv.Itoa(c.first+i) }
func (chunk) Delivered(int)           {}

func (c chunk) RecordKey(i int) []byte {
	if id := c.history[c.first+i].ID; id != "" {
		return []byte(id)
	}
	return nil
}

func (c chunk) Message(ctx context.Context, i int) *service.Message {
	one, event := c.history[c.first+i], `{"op":"truncate","table":"t"}`
	if one.Row != "" {
		event = fmt.Sprintf(`{"op":"update","table":"t","key":{"id":%s},"after":%s}`, one.ID, one.Row)
	} else if one.ID != "" {
		event = fmt.Sprintf(`{"op":"delete","table":"t","key":{"id":%s}}`, one.ID)
	}
	msg := service.NewMessage([]byte(event))
	msg.MetaSetMut(change.MetaKey, one.ID)
	msg.MetaSetMut(change.MetaVersion, int64(c.first+i+1))
	return msg.WithContext(ctx)
}

// Feed is one run. It is the source of its own stream.
type Feed struct {
	history History
	input   atomic.Pointer[plugin.Input]
	stop    atomic.Pointer[error]
	ended   chan struct{}
	err     error
}

var (
	// building guards next, which is the feed of the stream that is being built.
	building sync.Mutex
	next     *Feed
)

// Install registers the input. TestMain calls it, since it changes what all streams share.
func Install() {
	plugin.RegisterInput("test_feed", service.NewConfigSpec(), func(_ *service.ParsedConfig, res *service.Resources) (plugin.Source, error) {
		f := next
		gate.Supervise(res, gate.Supervisor{OnStop: func(cause error) { f.stop.Store(&cause) }})
		return source{f}, nil
	})
	gate.Install()
}

type source struct{ *Feed }

func (s source) Run(ctx context.Context, in *plugin.Input) error {
	const chunkCount = 500
	s.input.Store(in)
	in.Ready()
	lane := in.NewLane(nil)
	for first := 0; first < len(s.history); first += chunkCount {
		if err := lane.Push(ctx, chunk{s.history, first, min(chunkCount, len(s.history)-first)}); err != nil {
			return err
		}
	}
	return nil
}

func (source) Close(context.Context) error { return nil }

// Start runs a stream whose input has the settings, and whose other sections are rest.
func Start(tb testing.TB, history History, settings, rest string) *Feed {
	tb.Helper()
	building.Lock()
	defer building.Unlock()
	f := &Feed{history: history, ended: make(chan struct{})}
	next = f
	builder := service.NewStreamBuilder()
	require.NoError(tb, builder.SetYAML(fmt.Sprintf("input: {test_feed: {%s}}\nlogger: {level: none}\n%s", settings, rest)))
	stream, err := builder.Build()
	require.NoError(tb, err)
	go func() {
		defer close(f.ended)
		f.err = stream.Run(tb.Context())
	}()
	tb.Cleanup(func() { _ = stream.StopWithin(patience) })
	f.Await(tb, func(lane.Stats) bool { return f.input.Load() != nil })
	return f
}

// Stats are the input's totals so far.
func (f *Feed) Stats() (stats lane.Stats) {
	if in := f.input.Load(); in != nil {
		return in.Stats()
	}
	return stats
}

// Await waits for a condition, which must come before the run ends.
func (f *Feed) Await(tb testing.TB, condition func(lane.Stats) bool) {
	tb.Helper()
	for deadline := time.Now().Add(patience); !condition(f.Stats()); {
		select {
		case <-f.ended:
			require.True(tb, condition(f.Stats()), "the run ended first: %v, %v", f.err, f.Stop())
		case <-time.After(time.Millisecond):
			require.True(tb, time.Now().Before(deadline), "it stays at %+v", f.Stats())
		}
	}
}

// Disturb calls act so many times, spread evenly over the history.
func (f *Feed) Disturb(tb testing.TB, times int, act func()) {
	tb.Helper()
	for n := range times {
		f.Await(tb, func(s lane.Stats) bool { return int(s.Delivered) > n*len(f.history)/times })
		act()
	}
}

// Stop is why the input has stopped, or nil.
func (f *Feed) Stop() error {
	if cause := f.stop.Load(); cause != nil {
		return *cause
	}
	return nil
}

// Wait returns the totals at the end of the run.
func (f *Feed) Wait(tb testing.TB) lane.Stats {
	tb.Helper()
	select {
	case <-f.ended:
	case <-time.After(patience):
		require.Fail(tb, "the run does not end", "%+v", f.Stats())
	}
	require.NoError(tb, f.err)
	return f.Stats()
}

// Finish is Wait for a run that must deliver everything.
func (f *Feed) Finish(tb testing.TB) lane.Stats {
	tb.Helper()
	stats := f.Wait(tb)
	require.NoError(tb, f.Stop())
	require.EqualValues(tb, len(f.history), stats.Delivered)
	return stats
}
