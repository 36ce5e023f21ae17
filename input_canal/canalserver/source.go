// Package canalserver is the canal_server input: a client of canal's TCP protocol.
package canalserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/standby"
	"github.com/sluice/sluice/internal/status"
)

const inputName = "canal_server"

func init() {
	plugin.RegisterInput(inputName, spec(), func(conf *service.ParsedConfig, res *service.Resources) (plugin.Source, error) {
		s, err := parseSettings(conf)
		config, configErr := readCheckpoint(conf, res, s)
		return &source{settings: s, checkpoint: config, log: res.Logger(), xa: newXAMemory()}, errors.Join(err, configErr)
	})
}

// readers holds the source that reads each destination in this process.
var readers sync.Map

type readerKey struct{ address, destination string }

type source struct {
	report
	settings   *settings
	checkpoint checkpoint.Config
	log        *service.Logger

	// lease is nil with neither a cache nor ZooKeeper, and elected is nil without ZooKeeper.
	lease   *standby.Lease
	elected *term

	// These are set only if an output keeps the position. committed is after the last change
	// that it has, and queued after the last that the lane has.
	keptIn    *checkpoint.Kept
	book      *checkpoint.Book
	committed cursor
	queued    *cursor

	lane    *plugin.Lane
	xa      *xaMemory
	endMS   int64
	session *session // until it fails
}

var (
	_ plugin.Exclusive  = (*source)(nil)
	_ plugin.Elector    = (*source)(nil)
	_ status.Reporter   = (*source)(nil)
	_ preflight.Checker = (*source)(nil)
)

func (s *source) Run(ctx context.Context, in *plugin.Input) error {
	if s.lane == nil {
		if err := s.claim(ctx); err != nil {
			return err
		}
		if won := in.Term(); won != nil {
			s.lease = won.Lease()
			s.elected, _ = won.(*term)
		}
		if err := s.openLane(ctx, in); err != nil {
			return err
		}
		if in.StopAtEnd() {
			s.endMS = time.Now().UnixMilli()
		}
		if s.settings.filter != "" {
			s.log.Infof("Setting the filter of destination %s to %s", s.settings.destination, s.settings.filter)
		}
		if s.settings.skipBefore != "" {
			s.log.Infof("Skipping changes before %s", s.settings.skipBefore)
		}
	}
	addresses := s.settings.addresses
	if s.elected != nil {
		var err error
		addresses, err = s.elected.cluster.servers(ctx)
		if err != nil {
			return err
		}
	}
	conn, err := s.findActive(ctx, addresses, s.subscribe)
	if err != nil {
		return err
	}
	s.log.Infof("Reading destination %s from %s", s.settings.destination, conn.address)
	in.Ready()
	return s.read(ctx, conn)
}

// read leaves the connection open for the last acks, unless it is to be replaced.
func (s *source) read(ctx context.Context, conn *connection) error {
	running, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if s.elected != nil {
		go func() { cancel(s.elected.cluster.awaitMove(running, conn.address)) }()
	}
	p := &progress{moved: make(chan struct{}, 1), report: &s.report, committed: &s.committed}
	decoder := newDecoder(s.settings, possibleVersions(s.settings.serverVersion, conn.hasSeeds), s.lane, p)
	decoder.resumeAfter(s.queued)
	s.session = &session{connection: conn, settings: s.settings, progress: p, endMS: s.endMS, xaQueue: newXAQueue(decoder, s.xa)}
	err := s.session.run(running)
	if err == nil {
		return nil
	}
	if failure.ClassOf(err) == failure.Retry && ctx.Err() == nil {
		_ = conn.socket.Close()
		s.session, err = nil, cmp.Or(context.Cause(running), err)
	}
	return fmt.Errorf("canal server %s: %w", conn.address, err)
}

// claim records this input as the owner of its lease in a cache, and of its destination in this process.
func (s *source) claim(ctx context.Context) error {
	err := s.checkCache(ctx)
	if err == nil && s.checkpoint.Cache != "" {
		_, err = s.checkpoint.Open(ctx) // it is the term's store, which needs no closing
	}
	if err != nil {
		return err
	}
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
	if err := conn.checkVersion(s.settings.serverVersion); err != nil {
		return err
	}
	if err := conn.checkRivals(ctx, s.settings); err != nil {
		return err
	}
	if err := conn.request(ctx, s.settings.subscribeFrame(s.settings.filter)); err != nil {
		return err
	}
	return conn.send(s.settings.rollbackFrame())
}

// findActive returns a connection to the first server that passes try. A refused
// login is a stop only if every server refuses it.
func (s *source) findActive(ctx context.Context, addresses []string, try func(context.Context, *connection) error) (*connection, error) {
	var causes []string
	class := failure.Stop
	for _, address := range addresses {
		conn, err := dial(ctx, address, s.settings)
		if err == nil {
			err = try(ctx, conn)
			if err == nil {
				return conn, nil
			}
			_ = conn.socket.Close()
			if failure.ClassOf(err) == failure.Stop { // it has the destination, so no other will
				return nil, fmt.Errorf("canal server %s: %w", address, err)
			}
		}
		causes = append(causes, fmt.Sprintf("canal server %s: %v", address, err))
		if failure.ClassOf(err) != failure.Stop {
			class = failure.Retry
		}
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
	if s.book != nil {
		return s.book.Close()
	}
	return nil
}

// readCheckpoint reads where the lease is, if that is in a cache.
func readCheckpoint(conf *service.ParsedConfig, res *service.Resources, s *settings) (checkpoint.Config, error) {
	f := fields.Read(conf)
	config := checkpoint.Read(f, res, inputName)
	if config.KeyGiven && config.Cache == "" {
		f.Check(checkpoint.FieldName, fmt.Errorf("%s needs %s, the label of a redis_checkpoint cache", fieldKey, fieldCache))
	}
	if config.Cache != "" && s.ensemble.isGiven() {
		f.Check(checkpoint.FieldName, fmt.Errorf("remove it, since the reader is elected through %s", fieldZooKeeper))
	}
	return config, f.Err()
}

func (s *source) Candidate() standby.Candidate {
	if !s.settings.ensemble.isGiven() {
		return nil
	}
	return &candidate{settings: s.settings, backoff: failure.NewBackoff()}
}

func (s *source) Checkpoint() checkpoint.Config { return s.checkpoint }

// checkCache refuses a cache under which every process would read.
func (s *source) checkCache(ctx context.Context) error {
	candidate, err := s.checkpoint.Candidate(ctx)
	if err == nil && candidate == nil && s.checkpoint.Cache != "" {
		return failure.Stopf("the cache %s has no leases, and canal_server stores nothing else in it", s.checkpoint.Cache).
			WithFix("name a redis_checkpoint cache, or remove %s", checkpoint.FieldName)
	}
	return err
}
