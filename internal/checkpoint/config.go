package checkpoint

import (
	"cmp"
	"context"
	"net/url"
	"path/filepath"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/fields"
)

const (
	// FieldName is the config field that Field describes.
	FieldName  = "checkpoint"
	fieldPath  = "path"
	fieldCache = "cache"
	fieldKey   = "key"

	defaultRoot = "sluice-state"
)

// Field is the config field that Read reads.
func Field() *service.ConfigField {
	return service.NewObjectField(FieldName,
		service.NewStringField(fieldPath).
			Description("A directory, locked against a second process. The default is a folder under `./"+defaultRoot+"`, named by the stream and the input's label. A checkpoint belongs to one pipeline, and another that opens it is stopped.").
			Default(""),
		service.NewStringField(fieldCache).Description("The label of a cache resource that outlives the process. With `redis_checkpoint`, processes that share the key of a `mysql_binlog` or `canal_server` input choose one leader, and the others stand by.").Default(""),
		service.NewStringField(fieldKey).Description("The entry in that cache. The default is made of the stream and the input's label.").Default(""),
	).Description("Where the position is stored.")
}

// Config says where an input's checkpoint is.
type Config struct {
	// Path and Key always hold a value, the default if need be.
	Path, Cache, Key string
	// PathGiven and KeyGiven tell the user's values from defaults.
	PathGiven, KeyGiven bool

	input  string
	res    *service.Resources
	shared *shared
}

// shared is what the copies of a Config have in common.
type shared struct {
	term  atomic.Pointer[lent]
	claim atomic.Pointer[Claim]
}

// Read reads Field for the named kind of input. Defaults never depend on the
// source's address, which may change while the position stays good.
func Read(f fields.Reader, res *service.Resources, input string) Config {
	f = f.Object(FieldName)
	path, key := f.String(fieldPath), f.String(fieldKey)
	name := cmp.Or(res.Label(), input)
	if stream := engine.StreamName(res); stream != "" {
		name = url.PathEscape(stream) + "." + name
	}
	return Config{
		Path: cmp.Or(path, filepath.Join(defaultRoot, name)), PathGiven: path != "",
		Key: cmp.Or(key, "sluice."+name), KeyGiven: key != "",
		Cache: f.String(fieldCache), input: input, res: res, shared: &shared{},
	}
}

// Open opens the cache if one is named, and otherwise the directory. It fails
// with standby.ErrInUse if another holds the directory's lock or the cache's lease.
func (c Config) Open(ctx context.Context) (Store, error) {
	store, err := c.open(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.take(ctx, store); err != nil {
		_ = store.Close()
		return nil, err
	}
	return store, nil
}

func (c Config) open(ctx context.Context) (Store, error) {
	if err := c.RequireLasting(); err != nil {
		return nil, err
	}
	if c.Cache == "" {
		dir, err := c.dir(ctx)
		if err != nil {
			return nil, err
		}
		return OpenDir(dir)
	}
	if term := c.shared.term.Load(); term != nil {
		return term, nil
	}
	cache, err := OpenCache(ctx, c.res, c.Cache, c.Key)
	if err != nil || cache.arbiter == nil {
		return cache, err
	}
	return cache.arbiter.Candidate(c.Key).Seize(ctx)
}

// View is Open with no lock or lease, so it works while the pipeline runs and needs no
// closing. It is for reading, and for leaving requests in entries other than Position.
func (c Config) View(ctx context.Context) (Swapper, error) {
	if c.Cache == "" {
		dir, err := c.dir(ctx)
		return ViewDir(dir), err
	}
	cache, err := OpenCache(ctx, c.res, c.Cache, c.Key)
	if err != nil || cache.arbiter == nil {
		return cache, err
	}
	return cache.arbiter.View(c.Key), nil
}
