package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/message"
)

func init() {
	spec := service.NewConfigSpec().Fields(
		service.NewStringField("resource"), service.NewStringField("operator"), service.NewInterpolatedStringField("key"),
		service.NewInterpolatedStringField("value").Default(""), service.NewInterpolatedStringField("ttl").Default(""))
	replaceProcessor("cache", spec, func(conf *service.ParsedConfig, res *service.Resources) (service.BatchProcessor, error) {
		f := fields.Read(conf)
		c := &cacheProcessor{
			res: res, label: f.String("resource"), operator: f.Enum("operator", "set", "add", "get", "delete", "exists"),
			key: f.Interpolated("key"), value: f.Interpolated("value"), ttl: f.Interpolated("ttl"),
		}
		if !res.HasCache(c.label) {
			return nil, fmt.Errorf("cache resource '%v' was not found", c.label)
		}
		return c, f.Err()
	})
}

// cacheProcessor stands in for the stock `cache`, which keeps only the text of a cache's
// error, so that a missing key cannot be told from an outage.
type cacheProcessor struct {
	res             *service.Resources
	label, operator string
	key, value, ttl *service.InterpolatedString
}

func (*cacheProcessor) Close(context.Context) error { return nil }

func (c *cacheProcessor) ProcessBatch(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	// A gate passes single messages, for which executors would cost more than a cache in memory does.
	if len(batch) == 1 {
		key, keyErr := c.key.TryString(batch[0])
		value, valueErr := c.value.TryBytes(batch[0])
		ttl, ttlErr := c.ttl.TryString(batch[0])
		c.apply(ctx, batch[0], &cacheCall{key, value, ttl, cmp.Or(keyErr, valueErr, ttlErr)})
		return []service.MessageBatch{batch}, nil
	}
	keys, values, ttls := batch.InterpolationExecutor(c.key), batch.InterpolationExecutor(c.value), batch.InterpolationExecutor(c.ttl)
	for i, msg := range batch {
		key, keyErr := keys.TryString(i)
		value, valueErr := values.TryBytes(i)
		ttl, ttlErr := ttls.TryString(i)
		c.apply(ctx, msg, &cacheCall{key, value, ttl, cmp.Or(keyErr, valueErr, ttlErr)})
	}
	return []service.MessageBatch{batch}, nil
}

// cacheCall is the processor's fields for one message. The cache's answer replaces value and err.
type cacheCall struct {
	key   string
	value []byte
	ttl   string
	err   error
}

func (c *cacheProcessor) apply(ctx context.Context, msg *service.Message, call *cacheCall) {
	ttl, err := parseTTL(call.ttl)
	if failed := cmp.Or(call.err, err); failed != nil {
		msg.SetError(failed)
		return
	}
	c.access(call, ttl)
	isGated := func() bool { return message.StampOf(msg) != nil || scopeOf(ctx) != nil }
	isMissing := errors.Is(call.err, service.ErrKeyNotFound)
	switch err := call.err; {
	case c.operator == "exists" && (err == nil || isMissing || !isGated()): // the stock one takes an outage for a no
		msg.SetStructured(err == nil)
	case c.operator == "delete" && isGated() && (isMissing || errors.Is(err, fs.ErrNotExist)): // or a resend could never pass
	case errors.Is(err, service.ErrKeyAlreadyExists):
		msg.SetError(fmt.Errorf("%w: %s", err, call.key))
	case err != nil:
		msg.SetError(fmt.Errorf("operator failed for key '%s': %w", call.key, err))
	case c.operator == "get":
		msg.SetBytes(call.value)
	}
}

func parseTTL(text string) (*time.Duration, error) {
	if text == "" {
		return nil, nil
	}
	ttl, err := time.ParseDuration(text)
	if err != nil {
		return nil, fmt.Errorf("ttl must be a duration: %w", err)
	}
	return &ttl, nil
}

// access is not cut short by a shutdown, as in the stock processor.
func (c *cacheProcessor) access(call *cacheCall, ttl *time.Duration) {
	ctx := context.Background()
	err := c.res.AccessCache(ctx, c.label, func(cache service.Cache) {
		switch c.operator {
		case "set":
			call.err = cache.Set(ctx, call.key, call.value, ttl)
		case "add":
			call.err = cache.Add(ctx, call.key, call.value, ttl)
		case "delete":
			call.err = cache.Delete(ctx, call.key)
		default:
			call.value, call.err = cache.Get(ctx, call.key)
		}
	})
	call.err = cmp.Or(err, call.err)
}
