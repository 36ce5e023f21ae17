package cli

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sluice/sluice/internal/engine"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// holdSignals covers the start of the streams. Benthos listens for signals only
// just after it, when messages may be out and a default exit would store no
// position. Later ones are left to it: a repeat would cut shutdown_delay short.
func holdSignals() []service.CLIOptFunc {
	caught := make(chan os.Signal, 1)
	return []service.CLIOptFunc{
		engine.OnConfigParse(func(*service.ParsedConfig) error {
			signal.Notify(caught, os.Interrupt, syscall.SIGTERM)
			return nil
		}),
		engine.OnStreamStart(func(*service.RunningStreamSummary) error {
			go func() {
				select {
				case <-caught:
					requestShutdown(20 * time.Millisecond)
				case <-time.After(time.Second):
				}
			}()
			return nil
		}),
	}
}

// requestShutdown signals this process until it exits. Only a signal makes
// Benthos shut down gracefully; cancelling its context would skip the last
// checkpoint.
func requestShutdown(every time.Duration) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM)
	for range time.Tick(every) {
		_ = syscall.Kill(os.Getpid(), syscall.SIGTERM)
	}
}
