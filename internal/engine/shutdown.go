package engine

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/redpanda-data/benthos/v4/public/service"
	"golang.org/x/sys/unix"
)

// Shutdown returns a function that ends `run` or `streams` gracefully, as a signal
// does. It must be called before the streams start. It also holds a signal that
// comes while they do: Benthos is not listening yet, and an exit would store no position.
//
// Benthos waits for the end of its context, and then reads the context again for the
// time that the streams get to close. So the one that it waits on is replaced at once.
func (c *Command) Shutdown(log *service.Logger) func() {
	early := make(chan os.Signal, 1)
	signal.Notify(early, os.Interrupt, syscall.SIGTERM)
	original := c.context.Context
	running, shutDown := context.WithCancel(original)
	c.context.Context = awaitedContext{running, func() {
		c.context.Context = original
		signal.Stop(early) // Benthos listens from here on
		if len(early) > 0 {
			log.Infof("Received %s during the start", unix.SignalName((<-early).(syscall.Signal)))
			shutDown()
		}
	}}
	return shutDown
}

// awaitedContext tells when something begins to wait for its end.
type awaitedContext struct {
	context.Context
	onWait func()
}

func (a awaitedContext) Done() <-chan struct{} {
	a.onWait()
	return a.Context.Done()
}
