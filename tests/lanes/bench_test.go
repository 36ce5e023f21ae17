package lanes_test

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// BenchmarkLanes makes one call for each change, to a server 20 ms away. One lane gets
// fewer changes, which take it as long.
func BenchmarkLanes(b *testing.B) {
	const (
		roundTrip  = 20 * time.Millisecond
		subscriber = "pipeline: {processors: [{event_subscription: {subscriptions: [{fields: [after], processors: [%s]}]}}]}" + toDrop
	)
	for _, shape := range []struct {
		name   string
		source source
		// rest has the address in its format. goRest is for the Go API, if that differs.
		rest, goRest string
	}{
		{"http_client", binlog, toClient, ""},
		{"subscriber", kafka, fmt.Sprintf(subscriber, call), fmt.Sprintf(subscriber, "{post_event: {}}")},
	} {
		testbench.Shape(b, shape.name, 1200, func(b *testing.B, rows int) {
			for _, c := range []struct {
				name  string
				by    testbench.Interface
				lanes int
			}{{"sluice", testbench.Binary, 32}, {"sluice-go", testbench.GoAPI, 32}, {"one-lane", testbench.Binary, 1}} {
				b.Run("by="+c.name, func(b *testing.B) {
					steps := newSteps(max(rows*c.lanes/32, 100), rows, 0)
					testbench.Measure(b, len(steps), func() (*exec.Cmd, func()) {
						r := startReceiver(b, func() time.Duration { return 0 }, 0)
						url := "http://" + testserver.StartDistantProxy(b, r.Listener.Addr().String(), roundTrip)
						rest := fmt.Sprintf(shape.rest, url)
						if c.by == testbench.GoAPI && shape.goRest != "" {
							rest = shape.goRest
						}
						input := shape.source(b, steps, fmt.Sprintf("lanes: %d, stop_at_end: true", c.lanes))
						cmd := c.by.Command(b, testbinary.New(b, "input: %s\n%s", input, rest))
						cmd.Env = append(cmd.Environ(), envSubscriberURL+"="+url)
						return cmd, func() { r.requireInOrder(b, steps) }
					})
				})
			}
		})
	}
}
