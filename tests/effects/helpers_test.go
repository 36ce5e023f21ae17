// Package effects_test checks what mysql_binlog says of DDL against what real servers
// did. It runs the input in this process, since no message shows an effect.
package effects_test

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	_ "github.com/sluice/sluice/input_canal/mysqlbinlog"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

var (
	seed  = flag.Uint64("seed", 1, "seed of the random statements")
	tries = flag.Int("tries", 150, "how many random columns to add on each server")
)

func TestMain(m *testing.M) {
	defer testserver.StopShared()
	// The servers' SYSTEM zone must differ from UTC, and have summer time.
	if err := os.Setenv("TZ", "EST5EDT,M3.2.0,M11.1.0"); err != nil {
		panic(err)
	}
	m.Run()
}

// event has what the tests need of a change.
type event struct {
	table, sql string
	effect     *change.Effect
	shape      *change.Shape
	// row is the last image.
	row map[string]json.RawMessage
}

// database is a fresh one, with an input that follows it.
type database struct {
	*testserver.Session
	t      *testing.T
	server *testserver.MySQL
	name   string
	state  string
}

// onFlavors gives each test a database in which the input has marked its start.
func onFlavors(t *testing.T, flavors []testserver.Flavor, test func(t *testing.T, d *database)) {
	for _, flavor := range flavors {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			server := testserver.SharedMySQL(t, flavor)
			d := &database{t: t, server: server, name: server.NewDatabase(t), state: t.TempDir()}
			d.Session = server.Session(t, d.name)
			defer d.Close()
			require.Empty(t, d.read())
			test(t, d)
		})
	}
}

// read starts the input, and returns what is new in tables whose names do not start with "_".
func (d *database) read() (events []event) {
	builder := service.NewStreamBuilder()
	require.NoError(d.t, builder.SetLoggerYAML("level: error"))
	require.NoError(d.t, builder.AddInputYAML(fmt.Sprintf(
		"mysql_binlog: {dsn: %q, tables: [%[2]s.*], exclude_tables: [%[2]s._*], stop_at_end: true, checkpoint: {path: %q}}", d.server.DSN(), d.name, d.state)))
	require.NoError(d.t, builder.AddConsumerFunc(func(_ context.Context, msg *service.Message) error {
		e, err := message.ReadChange(msg)
		read := event{table: strings.Clone(e.Table), sql: strings.Clone(e.SQL), effect: e.Effect}
		if image := cmp.Or(e.After, e.Before); err == nil && image != "" {
			read.shape, err = &e.Shape.Shape, json.Unmarshal([]byte(image), &read.row)
		}
		events = append(events, read)
		return err
	}))
	stream, err := builder.Build()
	require.NoError(d.t, err)
	require.NoError(d.t, stream.Run(d.t.Context()))
	return events
}

func (d *database) exec(statements ...string) {
	d.t.Helper()
	d.Exec(d.t, statements...)
}

// accepts runs a statement that the server may refuse.
func (d *database) accepts(statement string) bool {
	_, err := d.ExecContext(d.t.Context(), statement)
	return err == nil
}
