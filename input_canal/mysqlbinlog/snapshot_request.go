package mysqlbinlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/tablefilter"
)

// requestsEntry is written by `connect snapshot` alone. The pipeline reads it,
// and stores with its position the last request that it took up.
const requestsEntry = "snapshot-requests"

type snapshotRequest struct {
	ID     int64         `json:"id"`
	Tables []schema.Name `json:"tables"`
}

// RequestSnapshot works whether or not the pipeline runs.
func (s *source) RequestSnapshot(ctx context.Context, tables []string) (names []string, err error) {
	if s.conf.server == nil {
		return nil, errors.New("a snapshot needs a server, and this input reads files")
	}
	request := snapshotRequest{ID: time.Now().UnixNano()}
	request.Tables, err = s.findTables(ctx, tables)
	if err != nil {
		return nil, err
	}
	stored, where, err := s.viewCheckpoint(ctx)
	if err != nil {
		return nil, err
	}
	if stored == nil {
		return nil, fmt.Errorf("no position is stored in %s: run this where the pipeline runs, or for a first start set start_from: snapshot", where)
	}
	for _, name := range request.Tables {
		names = append(names, name.String())
	}
	store, err := s.conf.checkpoint.View(ctx)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	taken := stored.shared.snapshots.lastRequest
	return names, checkpoint.Update(ctx, store, requestsEntry, inputName, func(requests *[]snapshotRequest) (open []snapshotRequest) {
		request.ID = max(request.ID, taken+1)
		if requests != nil {
			open = slices.DeleteFunc(*requests, func(r snapshotRequest) bool { return r.ID <= taken })
		}
		if len(open) > 0 {
			request.ID = max(request.ID, open[len(open)-1].ID+1)
		}
		return append(open, request)
	})
}

func (s *source) findTables(ctx context.Context, texts []string) ([]schema.Name, error) {
	wanted, err := tablefilter.Compile(texts)
	if err != nil {
		return nil, err
	}
	session, err := s.openSession(ctx)
	if err != nil {
		return nil, err
	}
	defer session.close()
	names, err := session.followedTables(func(name schema.Name) bool {
		return tablefilter.Filter{Include: wanted}.Match(name.Database, name.Table)
	})
	for _, pattern := range wanted {
		if err == nil && !slices.ContainsFunc(names, func(name schema.Name) bool { return pattern.Regexp.MatchString(name.String()) }) {
			err = fmt.Errorf("%s matches no table that the config follows: correct it, or add it to `tables`", pattern.Text)
		}
	}
	return names, err
}

func (s *source) pollRequests(ctx context.Context) error {
	if s.conf.server == nil {
		return nil
	}
	requests, err := checkpoint.Load[[]snapshotRequest](ctx, s.store.entries, requestsEntry, inputName)
	if requests != nil {
		s.requests.Store(requests)
	}
	return err
}
