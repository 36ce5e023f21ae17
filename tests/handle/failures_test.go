package handle_test

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestRejectsOfTheStore(t *testing.T) {
	t.Parallel()
	influx := testserver.StartInfluxDB(t)
	start := func(t *testing.T, database, input string, handle func(http.ResponseWriter, [][]byte), values ...string) (topic, *testbinary.Pipeline) {
		t.Parallel()
		influx.Query(t, "", "CREATE DATABASE "+database+" WITH DURATION 1d")
		topic := newTopic(t, 1).write(values...)
		return topic, topic.pipeline(input, startHandle(t, handle), fmt.Sprintf("target: influxdb_v1, url: %q, database: %s", influx.URL, database))
	}
	stored := func(t *testing.T, database string) (values []string) {
		for _, series := range influx.Query(t, database, "SELECT n FROM m") {
			for _, row := range series.Values {
				values = append(values, fmt.Sprint(row[1]))
			}
		}
		return values
	}
	const good, badTag, old = `{"measurement":"m","fields":{"n":1}}`, `{"measurement":"m","tags":{"drive":"D:\\"},"fields":{"n":2}}`, `{"measurement":"m","fields":{"n":3},"time":1624550216}`

	t.Run("by default a bad tag stops at its offset", func(t *testing.T) {
		topic, p := start(t, "stopped", "", asJSON, good, badTag, good)
		p.Start().FailsWith(topic.name+":0:1", "ends in a backslash", "dead_letter")
		require.Equal(t, 1, topic.committed())
		require.Equal(t, []string{"1"}, stored(t, "stopped"))
	})

	t.Run("dead letters take only the bad, and no point is stored twice", func(t *testing.T) {
		values := slices.Repeat([]string{good}, 60)
		values[1], values[20], values[21], values[59] = badTag, old, old, `{"measurement":"m","fields":{"n":"text"}}`
		topic, p := start(t, "aside", deadLetters, asJSON, values...)
		p.Start().Succeeds()
		require.Equal(t, slices.Repeat([]string{"1"}, 56), stored(t, "aside"))
		require.Equal(t, 60, topic.committed())
		letters := lettersOf(t, p)
		require.Len(t, letters, 4)
		for i, reason := range []string{"ends in a backslash", "beyond retention", "beyond retention", "type conflict"} {
			require.Contains(t, letters[i].Reason, reason)
			require.Equal(t, values[[]int{1, 20, 21, 59}[i]], letters[i].Content)
		}
	})

	t.Run("integers stay integers", func(t *testing.T) {
		_, p := start(t, "integers", "", asLines, "m n=9007199254740993i,f=20", "m n=2i,f=20.5")
		p.Start().Succeeds()
		require.Equal(t, []string{"9007199254740993", "2"}, stored(t, "integers"))
		require.Equal(t, [][]any{{"f", "float"}, {"n", "integer"}}, influx.Query(t, "integers", "SHOW FIELD KEYS")[0].Values)
	})
}

func numbered(count int) (lines []string) {
	for n := range count {
		lines = append(lines, fmt.Sprintf("m n=%di 1624550216000000000", n))
	}
	return lines
}

func pointsOf(run *testbinary.Process) []string {
	return slices.DeleteFunc(run.Lines(), func(line string) bool { return !strings.HasPrefix(line, "m ") })
}

func TestAHandleThatAnswers401UntilOurRestart(t *testing.T) {
	t.Parallel()
	var admits atomic.Bool
	handle := startHandle(t, func(w http.ResponseWriter, values [][]byte) {
		if !admits.Load() {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		asLines(w, values)
	})
	topic := newTopic(t, 1).write(numbered(300)...)
	p := topic.pipeline("on_reject: skip, instance_id: one", handle+", token: SECRET, threads: 3", "target: stdout")
	run := p.Start()
	run.Await("retries", func() bool { return strings.Count(run.Log(), "check user and password, token") > 3 })
	run.Stop()
	require.NotContains(t, run.Log(), "SECRET")
	require.Empty(t, pointsOf(run))
	require.Zero(t, topic.committed())

	admits.Store(true)
	require.Equal(t, numbered(300), pointsOf(p.Start().Succeeds()))
}

func TestAHandleThatAnswers500ToOneMessage(t *testing.T) {
	t.Parallel()
	lines := numbered(40)
	start := func(t *testing.T, input string, repaired *atomic.Bool) (topic, *testbinary.Pipeline) {
		t.Parallel()
		handle := startHandle(t, func(w http.ResponseWriter, values [][]byte) {
			if !repaired.Load() && slices.ContainsFunc(values, func(v []byte) bool { return bytes.Contains(v, []byte("n=25i")) }) {
				http.Error(w, "KeyError", http.StatusInternalServerError)
				return
			}
			asLines(w, values)
		})
		topic := newTopic(t, 1).write(lines...)
		return topic, topic.pipeline(input, handle+", attempts_on_500: 3", "target: stdout")
	}
	t.Run("by default it is named and tried until it passes", func(t *testing.T) {
		var repaired atomic.Bool
		topic, p := start(t, "", &repaired)
		run := p.Start()
		run.AwaitLog(topic.name + ":0:25 failed and will be retried: sent alone, attempt 5")
		require.LessOrEqual(t, topic.committed(), 25)
		repaired.Store(true)
		require.Equal(t, lines, pointsOf(run.Succeeds()))
	})
	t.Run("with dead letters it is set aside", func(t *testing.T) {
		_, p := start(t, deadLetters, new(atomic.Bool))
		require.Equal(t, slices.Concat(lines[:25], lines[26:]), pointsOf(p.Start().Succeeds()))
		letters := lettersOf(t, p)
		require.Len(t, letters, 1)
		require.Equal(t, lines[25], letters[0].Content)
		require.Contains(t, letters[0].Reason, "KeyError")
	})
}

func TestASlowHandleTimesOutAndWithoutPointsEndsTheMessage(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	handle := startHandle(t, func(w http.ResponseWriter, _ [][]byte) {
		if calls.Add(1) == 1 {
			time.Sleep(time.Second)
		}
		fmt.Fprint(w, "ok")
	})
	topic := newTopic(t, 1).write(numbered(3)...)
	run := topic.pipeline("", handle+", timeout: 300ms, is_response_point: false", "target: stdout").Start().Succeeds()
	require.Contains(t, run.Log(), "did not answer within 300ms")
	require.Empty(t, pointsOf(run))
	require.Equal(t, 3, topic.committed())
}
