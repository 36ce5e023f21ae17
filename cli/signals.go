package cli

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// holdSignals covers the start of the streams. Benthos listens for signals only
// after it, when messages may be out and a default exit would store no position.
func holdSignals(*service.ParsedConfig) error {
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-caught
		requestShutdown(20 * time.Millisecond)
	}()
	return nil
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
