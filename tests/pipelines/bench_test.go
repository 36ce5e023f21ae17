package pipelines_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// BenchmarkDelivery shows what each kind of delivery costs.
func BenchmarkDelivery(b *testing.B) {
	server := testserver.StartMySQL(b, testserver.MySQL84)
	for _, shape := range []struct{ name, processors string }{
		{"full-batches", ""},
		{"full-batches-mapping", "{mapping: root = this}"},
		{"one-message-after-another", "{cache: {resource: c, operator: set, key: k, value: v}}"},
		{"one-change-at-a-time", "{select_parts: {parts: [0]}}"},
	} {
		testbench.Shape(b, shape.name, 30_000, func(b *testing.B, rows int) {
			backlog := testbench.WriteBacklog(b, server, testbench.Orders, 1, rows, 1000)
			b.Run("by=sluice", func(b *testing.B) {
				testbench.Measure(b, rows, func() (*exec.Cmd, func()) {
					cmd := testbench.Binary.Command(b, testbinary.New(b,
						"input: {%s}\npipeline: {processors: [%s]}\noutput: {stdout: {}}\ncache_resources: [{label: c, memory: {}}]", backlog.Input(), shape.processors))
					eachLine := testbench.Capture(b, cmd)
					return cmd, func() {
						seen := int64(0)
						eachLine(func(line []byte) {
							seen++
							require.Equal(b, seen, gjson.GetBytes(line, "key.id").Int())
						})
						require.EqualValues(b, rows, seen)
					}
				})
			})
		})
	}
}
