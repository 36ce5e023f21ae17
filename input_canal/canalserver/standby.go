package canalserver

import (
	"context"
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
)

// standby is the lease that picks one reader among several processes. Delivery
// wins it before the source runs.
type standby struct {
	config checkpoint.Config
	// election is nil without ZooKeeper.
	election *election
	// lease is nil with neither a cache nor ZooKeeper. With ZooKeeper it is elected.
	lease   checkpoint.Lease
	elected *readerLease
}

func readStandby(conf *service.ParsedConfig, res *service.Resources, s *settings) (standby, error) {
	f := fields.Read(conf)
	config := checkpoint.Read(f, res, inputName)
	if config.KeyGiven && config.Cache == "" {
		f.Check(checkpoint.FieldName, fmt.Errorf("%s needs %s, the label of a redis_checkpoint cache", fieldKey, fieldCache))
	}
	if !s.ensemble.isGiven() {
		return standby{config: config}, f.Err()
	}
	if config.Cache != "" {
		f.Check(checkpoint.FieldName, fmt.Errorf("remove it, since the reader is elected through %s", fieldZooKeeper))
	}
	return standby{config: config, election: &election{settings: s}}, f.Err()
}

// Candidate implements plugin.Elector.
func (s *standby) Candidate() checkpoint.Candidate {
	if s.election == nil {
		return nil
	}
	return s.election
}

// Checkpoint implements plugin.Exclusive.
func (s *standby) Checkpoint() checkpoint.Config { return s.config }

// checkLease refuses a cache under which every process would read.
func (s *standby) checkLease(ctx context.Context) error {
	candidate, err := s.config.Candidate(ctx)
	if err == nil && candidate == nil && s.config.Cache != "" {
		return failure.Stopf("the cache %s has no leases, and canal_server stores nothing else in it", s.config.Cache).
			WithFix("name a redis_checkpoint cache, or remove %s", checkpoint.FieldName)
	}
	return err
}

func (s *standby) findLease(ctx context.Context) error {
	if s.election != nil {
		s.elected = s.config.Lent().(*readerLease)
		s.lease = s.elected
		return nil
	}
	if err := s.checkLease(ctx); err != nil || s.config.Cache == "" {
		return err
	}
	store, err := s.config.Open(ctx)
	if err == nil {
		s.lease = store.(checkpoint.Lease)
	}
	return err
}
