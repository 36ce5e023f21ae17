package redis

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redpanda-data/benthos/v4/public/service"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/rowsink"
)

const scanCount = 1000

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// Clear is rowsink.Store's.
func (w *writer) Clear(ctx context.Context, pattern string, statement *service.Message) error {
	servers, err := w.servers(ctx)
	if err != nil {
		return err
	}
	var of stream
	if w.fence != nil {
		of = w.fence.streamOf(partitionOf(message.ItemOf(statement)))
		// Earlier sessions end first, or a late write could add a key behind the scan.
		for _, s := range servers {
			if err := w.newShipment(s, of, nil).deliver(ctx); err != nil {
				return err
			}
		}
	}
	var scans errgroup.Group
	for _, s := range servers {
		s.onlyScripts = true // a full server takes no transaction, but a script that only deletes
		scans.Go(func() error {
			return w.scan(ctx, s.client, pattern, func(deletes []rowsink.Write) error {
				return w.finish(ctx, of, []*shipment{w.newShipment(s, of, deletes)})
			})
		})
	}
	return scans.Wait()
}

// scan gives remove the server's keys that match, but for a fence's.
func (w *writer) scan(ctx context.Context, server redis.Cmdable, pattern string, remove func([]rowsink.Write) error) error {
	if !w.client.IsCluster() {
		// The scan has a connection of its own. An older one may lead to a former master,
		// which answers reads and lacks keys, and a cursor is good on one server only.
		client := w.client.OpenAnother()
		defer client.Close()
		conn := client.Conn()
		defer conn.Close()
		server = conn
	}
	for cursor := uint64(0); ; {
		keys, next, err := server.Scan(ctx, cursor, pattern, scanCount).Result()
		if err != nil {
			return w.client.Classify(err)
		}
		deletes := make([]rowsink.Write, 0, len(keys))
		for _, key := range keys {
			if !isFenceKey(key, defaultFenceKey) && (w.fenceKey == "" || !isFenceKey(key, w.fenceKey)) {
				deletes = append(deletes, rowsink.Write{Location: rowsink.Location{key}, Action: rowsink.Delete})
			}
		}
		if len(deletes) > 0 {
			err = remove(deletes)
		}
		if err != nil || next == 0 {
			return err
		}
		cursor = next
	}
}
