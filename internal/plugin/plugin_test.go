package plugin_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/message"
)

const failsOn777 = `{mapping: 'root = if this.n == 777 { throw("bad row") } else { this }'}`

func TestFlakySinkEndsWithEveryMessageInOrder(t *testing.T) {
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := &rig{total: 3000}
		written := map[string]bool{}
		r.write = func(content string) error {
			if position := r.delivered.Load(); position > 0 && !written[fmt.Sprintf(`{"n":%d}`, position-1)] {
				t.Errorf("position %d is ahead of the sink", position)
			}
			if random.IntN(50) == 0 {
				return errors.New("unlucky")
			}
			written[content] = true
			return nil
		}
		r.run(t, "input: {numbers: {}}\noutput: {sink: {}}")

		var lastWrites []string
		for _, content := range slices.Backward(r.written) {
			if written[content] {
				lastWrites, written[content] = append(lastWrites, content), false
			}
		}
		slices.Reverse(lastWrites)
		require.Equal(t, sequence(3000), lastWrites)
		require.EqualValues(t, 3000, r.delivered.Load())
		require.NoError(t, r.stop)
	}
}

func TestFailedMappingStopsAtItsMessageWhereverItIs(t *testing.T) {
	for name, config := range map[string]string{
		"pipeline": "input: {numbers: {}}\npipeline: {processors: [%s]}\noutput: {sink: {}}",
		"input":    "input: {numbers: {}, processors: [%s]}\noutput: {sink: {}}",
		"output":   "input: {numbers: {}}\noutput: {sink: {}, processors: [%s]}",
		"archive":  "input: {numbers: {}}\npipeline: {processors: [%s, {archive: {format: lines}}]}\noutput: {sink: {}}",
		"nested":   "input: {numbers: {}}\noutput: {switch: {cases: [{output: {sink: {}, processors: [%s]}}, {output: {drop: {}}}]}}",
		"resource": "input: {numbers: {}}\noutput: {resource: out}\noutput_resources: [{label: out, sink: {}, processors: [%s]}]",
		"handler":  "input: {numbers: {}}\npipeline: {processors: [{handler: [%s]}]}\noutput: {sink: {}}",
	} {
		t.Run(name, func(t *testing.T) {
			r := &rig{total: 2000}
			r.run(t, fmt.Sprintf(config, failsOn777))
			require.Equal(t, sequence(777), strings.Fields(strings.Join(r.written, "\n")))
			require.EqualValues(t, 777, r.delivered.Load())
			require.ErrorContains(t, r.stop, "number 777 was rejected")
			require.ErrorContains(t, r.stop, "bad row")
			require.True(t, r.closed.Load())
		})
	}
}

func TestCaughtErrorIsNoReject(t *testing.T) {
	r := &rig{total: 1000}
	r.run(t, "input: {numbers: {}}\npipeline: {processors: ["+failsOn777+", {catch: []}]}\noutput: {sink: {}}")
	require.Equal(t, sequence(1000), r.written)
}

func TestDeadLetterTakesOnlyTheRejectedOriginals(t *testing.T) {
	path := filepath.Join(t.TempDir(), "dead.jsonl")
	r := &rig{total: 1000, undecodable: map[int]bool{5: true}}
	r.run(t, fmt.Sprintf(`
input: {numbers: {dead_letter: {file: {path: %s}}}}
pipeline: {processors: [{mutation: 'meta key = "changed"'}, %s]}
output: {sink: {}}`, path, failsOn777))
	require.Equal(t, sequence(1000, 5, 777), r.written)
	require.NoError(t, r.stop)

	text, err := os.ReadFile(path)
	require.NoError(t, err)
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	require.Len(t, lines, 2)
	require.Contains(t, lines[0], "undecodable")
	var letter struct {
		Position, Reason, Content string
		Metadata                  map[string]string
	}
	require.NoError(t, json.Unmarshal([]byte(lines[1]), &letter))
	require.Equal(t, "number 777", letter.Position)
	require.Contains(t, letter.Reason, "bad row")
	require.JSONEq(t, `{"n":777}`, letter.Content)
	require.Equal(t, map[string]string{"key": "7"}, letter.Metadata)
}

func TestUnnamedRejectIsFoundByHalving(t *testing.T) {
	r := &rig{total: 1000, process: func(batch service.MessageBatch) error {
		for _, msg := range batch {
			if content, _ := msg.AsBytes(); string(content) == `{"n":500}` {
				return failure.Rejectf("one of these is bad")
			}
		}
		return nil
	}}
	r.run(t, "input: {numbers: {on_reject: skip}}\npipeline: {processors: [{ours: {}}]}\noutput: {sink: {}}")
	require.Equal(t, sequence(1000, 500), r.written)
}

func TestRunOfRejectsIsAnOutage(t *testing.T) {
	lone := 0
	r := &rig{total: 100, process: func(batch service.MessageBatch) error {
		if len(batch) == 1 {
			lone++
		}
		if lone < 8 {
			return failure.Rejectf("the sink refuses everything")
		}
		return nil
	}}
	r.run(t, "input: {numbers: {on_reject: skip, max_rejects_in_a_row: 3}}\npipeline: {processors: [{ours: {}}]}\noutput: {sink: {}}")
	require.Equal(t, sequence(100, 0, 1, 2), r.written)
}

func TestRetryIsNeverSkipped(t *testing.T) {
	calls := 0
	r := &rig{total: 50, process: func(service.MessageBatch) error {
		calls++
		if calls < 6 {
			return failure.Retryf("down")
		}
		return nil
	}}
	r.run(t, "input: {numbers: {on_reject: skip}}\npipeline: {processors: [{ours: {}}]}\noutput: {sink: {}}")
	require.Equal(t, sequence(50), r.written)
}

func TestHandlerSkipsAndRetries(t *testing.T) {
	r := &rig{total: 50}
	r.run(t, `
input: {numbers: {}}
pipeline:
  processors:
    - handler:
        - mapping: |
            root = this
            if this.n == 3 { root = throw("skip: not wanted") }
            root = if this.n == 4 { throw("skip: nor this") }
            root = if this.n == 9 && counter() < 3 { throw("retry: busy") }
        - mapping: 'root = if this.n == 3 { throw("never reached") }'
output: {sink: {}}`)
	require.NoError(t, r.stop)
	require.Equal(t, sequence(50, 3, 4), r.written)
}

func TestValueThatLooksLikeSkipIsStillAReject(t *testing.T) {
	r := &rig{total: 1}
	r.run(t, `
input: {numbers: {}}
pipeline: {processors: [{handler: [{mapping: 'root = "x: skip: y".number()'}]}]}
output: {sink: {}}`)
	require.ErrorContains(t, r.stop, "rejected")
}

func TestBehindStockInputRetryBlocksAndRejectIsNeverWritten(t *testing.T) {
	calls := 0
	r := &rig{process: func(batch service.MessageBatch) error {
		if content, _ := batch[0].AsBytes(); string(content) == "2" {
			return message.Blame(batch[0], failure.Rejectf("bad"))
		}
		calls++
		if calls < 3 {
			return failure.Retryf("down")
		}
		return nil
	}}
	stream := r.build(t, `
input: {generate: {count: 5, interval: "", mapping: 'root = counter()'}}
pipeline: {threads: 1, processors: [{ours: {}}]}
output: {sink: {}}`)
	go func() { _ = stream.Run(context.Background()) }()
	require.Eventually(t, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.stop != nil && len(r.written) > 0
	}, time.Minute, time.Millisecond)
	_ = stream.StopWithin(300 * time.Millisecond) // the input never gives up on its nacks
	require.Equal(t, []string{"1"}, r.written)
	require.ErrorContains(t, r.stop, "bad")
}

func TestUnsafeConfigsAreRefused(t *testing.T) {
	const sink, cache = "\noutput: {sink: {}}", "\ncache_resources: [{label: c, memory: {}}]"
	for rest, want := range map[string]string{
		"buffer: {memory: {}}" + sink: "remove the buffer",
		"pipeline: {processors: [{try: [{dedupe: {cache: c, key: x}}]}]}" + cache + sink:                 "loses it",
		"pipeline: {processors: [{cache: {resource: c, operator: add, key: x}}]}" + cache + sink:         "use the operator set",
		"pipeline: {processors: [{switch: [{fallthrough: yes, processors: [{noop: {}}]}]}]}" + sink:      "remove fallthrough",
		"output: {fallback: [{sink: {}}, {drop: {}}]}":                                                   "dead_letter",
		"output: {drop_on: {error: true, output: {sink: {}}}}":                                           "dead_letter",
		"output: {resource: out}\noutput_resources: [{label: out, socket: {network: unix, address: s}}]": "has not confirmed",
	} {
		r := &rig{total: 10}
		err := r.build(t, "input: {numbers: {}}\n"+rest).Run(t.Context())
		require.ErrorContains(t, err, want, rest)
		require.True(t, r.closed.Load(), "the input must let go of its checkpoint")
		require.Empty(t, r.written)
	}
}

func TestSafeConfigsRun(t *testing.T) {
	for _, config := range []string{
		"input: {numbers: {allow_unsafe: true}}\noutput: {fallback: [{sink: {}}, {drop: {}}]}",
		"input: {numbers: {}}\npipeline: {processors: [{split: {}}]}\noutput: {parallel_sink: {}}",
		"input: {numbers: {}}\noutput: {broker: {outputs: [{sink: {}}, {drop: {}}], batching: {count: 10}}}",
		"input: {numbers: {}}\noutput: {retry: {output: {sink: {}}}}",
		"input: {numbers: {}}\npipeline: {processors: [{group_by_value: {value: '${! @key }'}}]}\noutput: {sink: {}}",
		"input: {numbers: {}}\noutput: {broker: {pattern: fan_out_sequential_fail_fast, outputs: [{sink: {}}, {drop: {}}], batching: {count: 99, period: 1ms}}}",
	} {
		r := &rig{total: 30}
		r.run(t, config)
		require.Equal(t, sequence(30), r.written, config)
	}
}

func TestShutdownKeepsThePositionOfTheLastAck(t *testing.T) {
	r := &rig{total: 1 << 40}
	stream := r.build(t, "input: {numbers: {}}\noutput: {sink: {}}")
	done := make(chan error)
	go func() { done <- stream.Run(context.Background()) }()
	require.Eventually(t, func() bool { return r.delivered.Load() > 1000 }, time.Minute, time.Millisecond)
	require.NoError(t, stream.StopWithin(time.Minute))
	require.NoError(t, <-done)
	require.Len(t, r.written, int(r.delivered.Load()))
}

func TestAStopComesAfterWhatPrecedesItsMessage(t *testing.T) {
	r := &rig{total: 100, process: func(batch service.MessageBatch) error {
		for _, msg := range batch {
			if content, _ := msg.AsBytes(); string(content) == `{"n":50}` {
				return message.Blame(msg, failure.Stopf("no such column"))
			}
		}
		return nil
	}}
	r.run(t, "input: {numbers: {}}\npipeline: {processors: [{ours: {}}]}\noutput: {sink: {}}")
	require.Equal(t, sequence(50), r.written)
	require.ErrorContains(t, r.stop, "no such column")
}

func TestBehindAStockInputFailuresAreBenthossAffair(t *testing.T) {
	r := &rig{}
	r.run(t, `
input: {generate: {count: 2, interval: "", mapping: 'root = counter()'}}
pipeline: {threads: 1, processors: [{mapping: 'root = throw("a")'}, {mapping: 'root = this * 10'}, {catch: [{mapping: 'root = throw("b")'}]}]}
output: {broker: {outputs: [{sink: {}}], batching: {count: 2, processors: [{archive: {format: lines}}]}}}`)
	require.Equal(t, []string{"10\n20"}, r.written)
}
