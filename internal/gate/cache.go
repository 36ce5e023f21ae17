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
		f, text := fields.Read(conf), (*service.ParsedConfig).FieldInterpolatedString
		c := &cacheProcessor{
			res: res, label: f.String("resource"), operator: f.Enum("operator", "set", "add", "get", "delete", "exists"),
			key: fields.Get(f, "key", text), value: fields.Get(f, "value", text), ttl: fields.Get(f, "ttl", text),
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
	keys, values, ttls := batch.InterpolationExecutor(c.key), batch.InterpolationExecutor(c.value), batch.InterpolationExecutor(c.ttl)
	for i, msg := range batch {
		key, keyErr := keys.TryString(i)
		value, valueErr := values.TryBytes(i)
		ttl, ttlErr := ttls.TryString(i)
		err := cmp.Or(keyErr, valueErr, ttlErr)
		if err == nil {
			err = c.apply(ctx, msg, key, value, ttl)
		}
		if err != nil {
			msg.SetError(err)
		}
	}
	return []service.MessageBatch{batch}, nil
}

func (c *cacheProcessor) apply(ctx context.Context, msg *service.Message, key string, value []byte, ttlText string) (err error) {
	var ttl *time.Duration
	if ttlText != "" {
		parsed, err := time.ParseDuration(ttlText)
		if err != nil {
			return fmt.Errorf("ttl must be a duration: %w", err)
		}
		ttl = &parsed
	}
	isGated := message.StampOf(msg) != nil || scopeOf(ctx) != nil
	ctx = context.WithoutCancel(ctx)
	accessErr := c.res.AccessCache(ctx, c.label, func(cache service.Cache) {
		switch c.operator {
		case "set":
			err = cache.Set(ctx, key, value, ttl)
		case "add":
			err = cache.Add(ctx, key, value, ttl)
		case "delete":
			err = cache.Delete(ctx, key)
		default:
			value, err = cache.Get(ctx, key)
		}
	})
	isMissing := errors.Is(err, service.ErrKeyNotFound)
	switch err := cmp.Or(accessErr, err); {
	case c.operator == "exists" && (err == nil || isMissing || !isGated): // the stock one takes an outage for a no
		msg.SetStructured(err == nil)
	case c.operator == "delete" && isGated && (isMissing || errors.Is(err, fs.ErrNotExist)): // or a resend could never pass
	case errors.Is(err, service.ErrKeyAlreadyExists):
		return fmt.Errorf("%w: %s", err, key)
	case err != nil:
		return fmt.Errorf("operator failed for key '%s': %w", key, err)
	case c.operator == "get":
		msg.SetBytes(value)
	}
	return nil
}
