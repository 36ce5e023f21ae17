package canalserver

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/failure"
)

// quietEnd is how long a server must be idle to count as caught up. Its buffer
// can be empty for a moment while it reads a backlog.
const quietEnd = time.Second

// session fetches batches on one subscribed connection, and acknowledges them
// once they are delivered. Canal has no answer to an ack, so acks go out with
// the next fetch, and a refused one shows as that fetch's error.
type session struct {
	*connection
	settings *settings
	progress *progress
	xaQueue  *xaQueue
	// endMS, if not 0, ends the session once it has caught up, or read past that time.
	endMS int64

	// Ids rise by one, so the batches above acked, up to fetched, are outstanding.
	acked, fetched      int64
	lastData, lastProbe time.Time
	entries             [][]byte
}

func (s *session) run(ctx context.Context) error {
	s.lastData, s.lastProbe = time.Now(), time.Now()
	err := s.fetch(0)
	for done := false; err == nil && !done; {
		done, err = s.step(ctx)
	}
	return err
}

// step handles the answer to one fetch, and sends the next.
func (s *session) step(ctx context.Context) (done bool, err error) {
	waited := s.progress.report.await(s.settings.timeout)
	body, err := s.receive(ctx, packetMessages)
	waited(err == nil)
	if errors.Is(err, errTooLarge) {
		return false, failure.Stopf("%w", err).WithFix("lower %s, or raise %s", fieldBatchSize, fieldMaxPacketBytes)
	}
	if err != nil {
		return false, err
	}
	id, entries, err := parseBatch(body, s.entries[:0])
	if err != nil {
		return false, err
	}
	s.entries = entries
	if id == noBatch {
		return s.idle(ctx)
	}
	if err := s.admit(id); err != nil {
		return false, err
	}
	// The server prepares the next batch while this one is decoded.
	if err := s.fetch(0); err != nil {
		return false, err
	}
	err = s.xaQueue.addBatch(ctx, id, s.entries)
	s.lastData = time.Now()
	return s.endMS != 0 && s.xaQueue.newestTimeMS > s.endMS && s.xaQueue.isEmpty(), err
}

// admit checks that no batch went to someone else.
func (s *session) admit(id int64) error {
	switch {
	case s.fetched == 0:
		s.acked = id - 1
	case id <= s.fetched:
		return failure.Retryf("batch %d followed batch %d, so the destination was restarted", id, s.fetched)
	case id > s.fetched+1:
		return failure.Stopf("another client reads destination %s: it was given batch %d, and canal gives each change to one reader only",
			s.settings.destination, s.fetched+1).
			WithFix(fixSecondReader)
	}
	s.fetched = id
	return nil
}

// idle follows a fetch that found nothing.
func (s *session) idle(ctx context.Context) (done bool, err error) {
	if err := s.xaQueue.release(ctx, true); err != nil {
		return false, err
	}
	if s.hasSeeds && time.Since(s.lastProbe) >= rivalInterval {
		s.lastProbe = time.Now()
		if err := s.refuseRivals(ctx, s.settings.identity, lastRivalID); err != nil {
			return false, err
		}
	}
	pause, wait := s.settings.fetchInterval, s.settings.timeout
	var delivered chan struct{}
	if s.acked < s.fetched {
		// The server's buffer may be full of our batches, and an ack would queue
		// behind a waiting fetch. So wait here, and only until there is one to send.
		pause, wait, delivered = pause+wait, 0, s.progress.moved
		s.lastData = time.Now()
	} else if s.endMS != 0 && time.Since(s.lastData) >= quietEnd {
		return true, nil
	}
	select {
	case <-time.After(pause):
	case <-delivered:
	case <-ctx.Done():
		return false, ctx.Err()
	}
	return false, s.fetch(wait)
}

func (s *session) fetch(wait time.Duration) error {
	return s.send(s.settings.appendGet(s.takeAcks(), s.settings.batchSize, wait))
}

func (s *session) takeAcks() (frames []byte) {
	for delivered := s.progress.delivered.Load(); s.acked < delivered; {
		s.acked++
		frames = s.settings.appendAck(frames, s.acked)
	}
	return frames
}
