package plugin_test

import (
	"context"
	"strconv"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
)

const changesInChunk = 1000

// BenchmarkForms times the way of one change from a lane to a component that does next to
// nothing, in each form that the component can take. A form that saves little has no place.
func BenchmarkForms(b *testing.B) {
	const toOurs, toArchive = "{no_sink: {}}", "{drop: {}, processors: [{archive: {format: lines}}]}"
	for _, c := range []struct {
		name, output string
		form         message.Form
	}{
		{"to=archive/form=plain", toArchive, message.Plain},
		{"to=archive/form=lines", toArchive, message.Lines},
		{"to=ours/form=plain", toOurs, message.Plain},
		{"to=ours/form=bundle", toOurs, message.Bundle},
		{"to=ours/form=runs", toOurs, message.Runs},
	} {
		b.Run(c.name, func(b *testing.B) {
			replayed = &replay{chunk: newInserts(), chunks: b.N/changesInChunk + 1, form: c.form}
			builder := service.NewStreamBuilder()
			require.NoError(b, builder.SetYAML("input: {replay: {}}\nlogger: {level: none}\noutput: "+c.output))
			stream, err := builder.Build()
			require.NoError(b, err)
			b.ReportAllocs()
			b.ResetTimer()
			require.NoError(b, stream.Run(b.Context()))
			require.Equal(b, replayed.chunks, replayed.chunk.timesDelivered)
		})
	}
}

type inserts struct {
	message.Changes
	timesDelivered int
}

func newInserts() *inserts {
	table := change.NewTable(change.Shape{Database: "shop", Name: "orders", Columns: []change.Column{{Name: "id"}, {Name: "note"}}, Key: []int{0}})
	chunk, row := &inserts{}, &change.Row{}
	chunk.FirstVersion = 1 << 40
	chunk.SetOrigin(change.Origin{Position: change.NewPosition("binlog.000001", 4), Transaction: change.TransactionID{Prefix: "t:", Sequence: 1}})
	for id := range changesInChunk {
		row.Reset(table)
		row.End(0, strconv.AppendInt(row.Begin(0), int64(id), 10))
		row.End(1, append(row.Begin(1), `"a note of an ordinary length"`...))
		chunk.AddRow(change.Insert, nil, row, id)
	}
	return chunk
}

func (c *inserts) Delivered(n int) {
	if n == c.Len() {
		c.timesDelivered++
	}
}

// replay is a source that sends the same chunk again and again.
type replay struct {
	chunk  *inserts
	chunks int
	form   message.Form
}

var replayed *replay

func (r *replay) Run(ctx context.Context, in *plugin.Input) error {
	in.ForceForm(r.form)
	in.Ready()
	lane := in.NewLane(nil)
	for range r.chunks {
		if err := lane.Push(ctx, r.chunk); err != nil {
			return err
		}
	}
	return nil
}

func (*replay) Close(context.Context) error { return nil }

type noSink struct{}

func (noSink) Write(context.Context, service.MessageBatch) error { return nil }
func (noSink) Close(context.Context) error                       { return nil }

func init() {
	plugin.RegisterInput("replay", service.NewConfigSpec(), func(*service.ParsedConfig, *service.Resources) (plugin.Source, error) {
		return replayed, nil
	})
	plugin.RegisterOutput("no_sink", service.NewConfigSpec(), func(*service.ParsedConfig, *service.Resources) (plugin.Output, error) {
		return noSink{}, nil
	})
}
