package changeformat

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	_ "github.com/redpanda-data/benthos/v4/public/components/pure"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/plugin"
)

// changes is a source of one chunk.
type changes struct {
	message.Changes
	offset uint64
}

var sources sync.Map // by test name

func init() {
	plugin.RegisterInput("test_changes", service.NewConfigSpec().Field(service.NewStringField("name")),
		func(conf *service.ParsedConfig, _ *service.Resources) (plugin.Source, error) {
			name, err := conf.FieldString("name")
			source, _ := sources.Load(name)
			return source.(*changes), err
		})
}

func (c *changes) Run(ctx context.Context, in *plugin.Input) error {
	in.Ready()
	return in.NewLane(nil).Push(ctx, c)
}

func (*changes) Close(context.Context) error { return nil }
func (*changes) Delivered(int)               {}

// event starts a source event.
func (c *changes) event() *changes {
	c.offset += 100
	c.SetOrigin(change.Origin{
		TimeMS: 1718000014000, Position: change.NewPosition("binlog.000003", c.offset), ServerID: 1, Thread: 7, GTID: change.TransactionID{Prefix: "0-1-", Sequence: 41},
	})
	return c
}

// row adds a change. Images hold JSON values, with "" for a column left out.
func (c *changes) row(table *change.Table, op change.Op, before, after []string) *changes {
	fill := func(values []string) *change.Row {
		if values == nil {
			return nil
		}
		row := &change.Row{}
		row.Reset(table)
		for i, value := range values {
			if value != "" {
				row.End(i, append(row.Begin(i), value...))
			}
		}
		return row
	}
	c.AddRow(op, fill(before), fill(after), c.Len())
	return c
}

func columnOf(tb testing.TB, name, sqlType string) change.Column {
	if sqlType == "" {
		return change.Column{Name: name}
	}
	c, err := schema.ParseColumnType(sqlType)
	require.NoError(tb, err)
	column := c.Neutral()
	column.Name, column.MySQLType = name, sqlType
	return column
}

// tableOf takes names and types in turn.
func tableOf(tb testing.TB, name string, key []int, columns ...string) *change.Table {
	shape := change.Shape{Database: "shop", Name: name, Key: key}
	for i := 0; i < len(columns); i += 2 {
		shape.Columns = append(shape.Columns, columnOf(tb, columns[i], columns[i+1]))
	}
	return change.NewTable(shape)
}

type results struct {
	messages service.MessageBatch
	log      string
}

// logText is a logger that keeps what it is told.
type logText struct {
	mu   sync.Mutex
	text string
}

func (l *logText) Printf(format string, args ...any) { l.Println(fmt.Sprintf(format, args...)) }

func (l *logText) Println(args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text += fmt.Sprintln(args...)
}

func (r *results) bodies() (bodies []string) {
	for _, msg := range r.messages {
		body, _ := msg.AsBytes()
		bodies = append(bodies, string(body))
	}
	return bodies
}

func (r *results) pick(path string) (values []string) {
	for _, body := range r.bodies() {
		values = append(values, gjson.Get(body, path).Raw)
	}
	return values
}

func (r *results) meta(name string) (values []string) {
	for _, msg := range r.messages {
		value, _ := msg.MetaGet(name)
		values = append(values, value)
	}
	return values
}

// through runs the changes through processors, skipping rejects.
func (c *changes) through(t *testing.T, processors ...string) *results {
	sources.Store(t.Name(), c)
	r, log, builder := &results{}, &logText{}, service.NewStreamBuilder()
	builder.SetPrintLogger(log)
	require.NoError(t, builder.AddInputYAML(fmt.Sprintf("test_changes: {name: %q, on_reject: skip}", t.Name())))
	for _, processor := range processors {
		require.NoError(t, builder.AddProcessorYAML(processor))
	}
	require.NoError(t, builder.AddBatchConsumerFunc(func(_ context.Context, batch service.MessageBatch) error {
		r.messages = append(r.messages, batch...)
		return nil
	}))
	stream, err := builder.Build()
	require.NoError(t, err)
	require.NoError(t, stream.Run(t.Context()))
	log.mu.Lock()
	defer log.mu.Unlock()
	r.log = log.text
	return r
}
