package plugin_test

import (
	"context"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/plugin"
)

// slowStart writes its first message last, if it is given others meanwhile.
type slowStart struct{ component }

func (s slowStart) Write(ctx context.Context, batch service.MessageBatch) error {
	if content, _ := batch[0].AsBytes(); string(content) == `{"n":0}` {
		time.Sleep(50 * time.Millisecond)
	}
	return s.component.Write(ctx, batch[0])
}

func init() {
	plugin.RegisterOutput("our_sink", service.NewConfigSpec(), func(*service.ParsedConfig, *service.Resources) (plugin.Output, error) {
		return slowStart{component{current}}, nil
	})
}

func TestOurOutputKeepsOrderBehindAStockInput(t *testing.T) {
	r := &rig{}
	r.run(t, `
input: {generate: {count: 20, interval: "", mapping: 'root.n = counter() - 1'}}
output: {our_sink: {}}`)
	require.Equal(t, sequence(20), r.written)
}
