// Package canalserver is the canal_server input: a client of canal's TCP protocol.
package canalserver

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/delivery"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/preflight"
)

const inputName = "canal_server"

func init() {
	delivery.RegisterInput(inputName, spec(), func(conf *service.ParsedConfig, res *service.Resources) (delivery.Source, error) {
		s, err := parseSettings(conf)
		standby, standbyErr := readStandby(conf, res)
		return &source{settings: s, standby: standby, log: res.Logger()}, errors.Join(err, standbyErr)
	})
}

// readers holds the source that reads each destination in this process.
var readers sync.Map

type readerKey struct{ address, destination string }

type source struct {
	report
	standby
	settings *settings
	log      *service.Logger

	lane    *delivery.Lane
	endMS   int64
	session *session // until it fails
}

func (s *source) Run(ctx context.Context, in *delivery.Input) error {
	if s.lane == nil {
		if err := s.findLease(ctx); err != nil {
			return err
		}
		if err := s.claim(); err != nil {
			return err
		}
		s.lane = in.NewLane()
		if in.StopAtEnd() {
			s.endMS = time.Now().UnixMilli()
		}
		if s.settings.skipBefore != "" {
			s.log.Infof("Skipping changes before %s", s.settings.skipBefore)
		}
	}
	conn, err := s.findActive(ctx, s.subscribe)
	if err != nil {
		return err
	}
	s.log.Infof("Reading destination %s from %s", s.settings.destination, conn.address)
	in.Ready()

	p := &progress{moved: make(chan struct{}, 1), report: &s.report}
	s.session = &session{connection: conn, settings: s.settings, progress: p, endMS: s.endMS, gate: newXAGate(s.settings, s.lane, p, s.log)}
	if err = s.session.run(ctx); err == nil {
		return nil
	}
	if failure.ClassOf(err) == failure.Retry && ctx.Err() == nil {
		_ = conn.socket.Close()
		s.session = nil
	}
	return fmt.Errorf("canal server %s: %w", conn.address, err)
}

func (s *source) claim() error {
	for _, address := range s.settings.addresses {
		if reader, _ := readers.LoadOrStore(readerKey{address, s.settings.destination}, s); reader != s {
			return failure.Stopf("another input of this process reads destination %s on %s, and canal gives each change to one reader only",
				s.settings.destination, address).
				WithFix("give each input a canal destination of its own, or route one input's changes with change_filter")
		}
	}
	return nil
}

// subscribe also rolls back, or the batches that an earlier connection fetched
// and never acknowledged would be skipped.
func (s *source) subscribe(ctx context.Context, conn *connection) error {
	conn.lease = s.lease
	if err := conn.request(ctx, s.settings.subscribeFrame(s.settings.filter)); err != nil {
		return err
	}
	return conn.send(s.settings.rollbackFrame())
}

// findActive returns a connection to the first server that passes try. It fails
// with a stop only if every server does.
func (s *source) findActive(ctx context.Context, try func(context.Context, *connection) error) (*connection, error) {
	var causes []string
	class := failure.Stop
	for _, address := range s.settings.addresses {
		conn, err := dial(ctx, address, s.settings)
		if err == nil {
			if err = try(ctx, conn); err == nil {
				return conn, nil
			}
			_ = conn.socket.Close()
		}
		causes = append(causes, fmt.Sprintf("canal server %s: %v", address, err))
		class = min(class, failure.ClassOf(err))
	}
	return nil, &failure.Error{Class: class, Err: errors.New(strings.Join(causes, "; "))}
}

// Close acknowledges what was delivered last. It never unsubscribes, which
// would delete the cursor.
func (s *source) Close(context.Context) error {
	if s.session != nil {
		if err := s.session.closeAfter(s.session.takeAcks()); err != nil {
			s.log.Warnf("The last acknowledgements may not have reached the canal server, so some changes may come again: %v", err)
		}
	}
	for _, address := range s.settings.addresses {
		readers.CompareAndDelete(readerKey{address, s.settings.destination}, s)
	}
	return nil
}

// Check looks for a server that takes the password and runs the destination.
// Subscribing would replace the filter, so it acknowledges a batch that cannot
// exist, and reads the refusal.
func (s *source) Check(ctx context.Context) (findings preflight.Findings) {
	findings.Fail(s.checkLease(ctx))
	conn, err := s.findActive(ctx, func(ctx context.Context, conn *connection) error {
		err := conn.request(ctx, s.settings.appendAck(nil, math.MaxInt64))
		if refused, ok := errors.AsType[*refusal](err); ok && !refused.isNotRunning() {
			return nil
		}
		return err
	})
	if findings.Fail(err); err == nil {
		_ = conn.socket.Close()
	}
	return findings
}
