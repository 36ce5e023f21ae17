package redis

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redpanda-data/benthos/v4/public/service"
)

const scanCount = 1000

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// Clear is rowsink.Store's.
func (w *writer) Clear(ctx context.Context, pattern string, _ *service.Message) error {
	if cluster, ok := w.client.UniversalClient.(*redis.ClusterClient); ok {
		return w.client.Classify(cluster.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error {
			return w.clearServer(ctx, master, pattern)
		}))
	}
	return w.client.Classify(w.clearServer(ctx, w.client.UniversalClient, pattern))
}

func (w *writer) clearServer(ctx context.Context, server redis.Cmdable, pattern string) error {
	for cursor := uint64(0); ; {
		keys, next, err := server.Scan(ctx, cursor, pattern, scanCount).Result()
		if err != nil {
			return err
		}
		p := w.newPipeline(ctx)
		for i := range keys {
			p.extendRun("del", 0, &keys[i])
		}
		if err := p.send(); err != nil || next == 0 {
			return err
		}
		cursor = next
	}
}
