package canalserver

import (
	"context"
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/standby"
)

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
