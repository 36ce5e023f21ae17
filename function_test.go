package sluice_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
)

var onChanges func([]sluice.Change) error

func init() {
	sluice.RegisterBatchHandler("on_changes", func(_ context.Context, changes []sluice.Change) error { return onChanges(changes) })
}

// handle sends inserts of the rows 1 to 3 as one batch, and returns the keys that
// reach the output.
func handle(t *testing.T, handler func([]sluice.Change) error) (keys []string, err error) {
	onChanges = handler
	builder := service.NewStreamBuilder()
	require.NoError(t, builder.SetLoggerYAML("level: 'off'"))
	require.NoError(t, builder.AddProcessorYAML("change_filter: {rules: [{name: all, processors: [on_changes: {}]}]}"))
	send, err := builder.AddBatchProducerFunc()
	require.NoError(t, err)
	require.NoError(t, builder.AddConsumerFunc(func(_ context.Context, msg *service.Message) error {
		key, _ := msg.MetaGet("key")
		keys = append(keys, key)
		return nil
	}))
	stream, err := builder.Build()
	require.NoError(t, err)
	ended := make(chan error)
	go func() { ended <- stream.Run(t.Context()) }()

	var batch service.MessageBatch
	for id := 1; id <= 3; id++ {
		msg := service.NewMessage(fmt.Appendf(nil,
			`{"op":"insert","database":"shop","table":"t","key":{"id":%d},"before":null,"after":{"n":18446744073709551615},"ts_ms":5,"position":"log:4:0"}`, id))
		msg.MetaSet("version", "77")
		batch = append(batch, msg)
	}
	err = send(t.Context(), batch)
	require.NoError(t, stream.Stop(t.Context()))
	require.NoError(t, <-ended)
	return keys, err
}

func TestAHandlerGetsTypedChanges(t *testing.T) {
	var got []sluice.Change
	_, err := handle(t, func(changes []sluice.Change) error {
		got = changes
		return sluice.Retry(nil)
	})
	require.NoError(t, err)
	require.Len(t, got, 3)
	require.Equal(t, sluice.Change{
		Op: sluice.Insert, Database: "shop", Table: "t", Key: `{"id":1}`, After: `{"n":18446744073709551615}`,
		Time: time.UnixMilli(5).UTC(), Position: "log:4:0", Version: 77, Rule: "all",
	}, got[0])
	var row map[string]any
	require.NoError(t, errors.Join(got[0].After.Decode(&row), got[0].Before.Decode(&row)))
	require.Equal(t, "18446744073709551615", fmt.Sprint(row["n"]))
}

func TestAHandlersErrors(t *testing.T) {
	broken := errors.New("broken")
	keys, err := handle(t, func(changes []sluice.Change) error {
		for _, c := range changes {
			if c.Key == `{"id":2}` {
				return fmt.Errorf("writing: %w", sluice.Skip(broken))
			}
		}
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, []string{`{"id":1}`, `{"id":3}`}, keys)

	calls := 0
	keys, err = handle(t, func([]sluice.Change) error {
		calls++
		if calls < 3 {
			return sluice.Retry(broken)
		}
		return nil
	})
	require.NoError(t, err)
	require.Len(t, keys, 3)

	keys, err = handle(t, func([]sluice.Change) error { return broken })
	require.ErrorContains(t, err, "rule all: on_changes: broken")
	require.True(t, sluice.IsReject(err))
	require.Empty(t, keys)

	_, err = handle(t, func([]sluice.Change) error { panic("a bug") })
	require.ErrorContains(t, err, "on_changes panicked: a bug")
	require.False(t, sluice.IsReject(err))
}

func TestATakenNameIsRefused(t *testing.T) {
	require.Panics(t, func() { sluice.RegisterHook("log", func(context.Context) error { return nil }) })
	require.Panics(t, func() { sluice.HandleFunc("GET /isready", http.NotFound) })
}
