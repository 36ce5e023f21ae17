package inputdts

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
)

// ImportCheckpoint takes the SDK's localCheckpointStore, or the value of its user store.
func (s *source) ImportCheckpoint(ctx context.Context, file []byte, dryRun bool) (checkpoint.Move, error) {
	imported, err := s.parseDocuments(file)
	if err != nil {
		return checkpoint.Move{}, failure.Stopf("the file cannot be imported: %w", err).
			WithFix("give the file localCheckpointStore-%s, from the working directory of the SDK", s.sid)
	}
	return s.move(ctx, dryRun, func(held *span) (position, error) {
		found, ok, err := held.locate(ctx, *imported)
		if ok || err != nil {
			return found, err
		}
		retained, err := held.retention(ctx)
		if err != nil {
			return found, err
		}
		return found, failure.Stopf("the file's position, %s, is out of range, so importing it would leave a gap: DTS holds %s", imported, retained).
			WithFix("import a newer file, or run `connect checkpoint set CONFIG earliest` and load the tables again")
	})
}

// ExportCheckpoint gives the position that a restart would find first, as the SDK's file.
func (s *source) ExportCheckpoint(ctx context.Context, product string) ([]byte, error) {
	if product != "dts" {
		return nil, fmt.Errorf("%s cannot hand its position to %q, only to dts", inputName, product)
	}
	if err := s.openUserStore(ctx); err != nil {
		return nil, err
	}
	client, err := s.openClient(s.log)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	s.server.backend = serverStore{s.settings, client}
	for _, from := range s.restartOrder() {
		stored, err := s.load(ctx, from)
		if err != nil {
			return nil, err
		}
		if stored != nil {
			return append(s.encodeDocument(*stored, nil), '\n'), nil
		}
	}
	return nil, errors.New("no store holds a position")
}
