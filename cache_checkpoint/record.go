package cachecheckpoint

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
)

//go:embed record.lua
var recordSource string

var (
	recordScript = redis.NewScript(recordSource)
	hashTag      = regexp.MustCompile(`^[^{]*\{[^}]+\}`)
)

const (
	verbPut    = "put"
	verbDelete = "delete"
)

// record is one checkpoint in Redis: the position at KEY, and beside it
// {KEY}.lease, {KEY}.state and {KEY}.entries. The braces put all four in one
// slot of a cluster, so that a script can check the lease and write in one step.
type record struct {
	*cache
	keys []string
}

func (c *cache) record(key string) record {
	key = c.prefix + key
	base := key
	if !hashTag.MatchString(key) {
		base = "{" + key + "}"
	}
	return record{cache: c, keys: []string{key, base + ".lease", base + ".state", base + ".entries"}}
}

// content is a checkpoint at one moment. Its maps and slices never change.
type content struct {
	// origin is chosen at a first start, and revision counts the writes since.
	origin   string
	revision int64
	position []byte
	// stamp changes with entries, which may be large and so are sent only then.
	stamp   string
	entries map[string]string
}

func (c content) get(entry string) []byte {
	if entry == checkpoint.Position {
		return c.position
	}
	if value, ok := c.entries[entry]; ok {
		return []byte(value)
	}
	return nil
}

// report is what Redis held after an operation.
type report struct {
	content
	done     bool
	holder   string
	timeLeft time.Duration
	released bool
	token    int64
}

// run does an operation of record.lua. known spares the transfer of entries.
func (r record) run(ctx context.Context, known content, operation ...any) (report, error) {
	if err := r.ensureChecked(ctx); err != nil {
		return report{}, err
	}
	items, err := recordScript.Run(ctx, r.client.Redis(), r.keys, append([]any{known.stamp, rand.Text()}, operation...)...).StringSlice()
	if err != nil {
		return report{}, r.client.Classify(err)
	}
	number := func(text string) int64 {
		n, _ := strconv.ParseInt(text, 10, 64) // an absent field is 0
		return n
	}
	seen := report{
		done: items[0] != "", holder: items[1], timeLeft: time.Duration(number(items[2])) * time.Millisecond,
		released: items[3] != "", token: number(items[4]),
		content: content{origin: items[5], revision: number(items[6]), stamp: items[7], entries: known.entries},
	}
	if items[8] != "" {
		seen.position = []byte(items[9])
	}
	if seen.stamp != known.stamp {
		seen.entries = map[string]string{}
		for i := 10; i < len(items); i += 2 {
			seen.entries[items[i]] = items[i+1]
		}
	}
	return seen, nil
}

// Describe names an entry's key.
func (r record) Describe(entry string) string {
	if entry == checkpoint.Position {
		return fmt.Sprintf("key %q of Redis %s", r.keys[0], r.client.Address)
	}
	return fmt.Sprintf("field %s of key %q of Redis %s", entry, r.keys[3], r.client.Address)
}

// view is a record's Store for those who hold no lease.
type view struct{ record }

func (c *cache) View(key string) checkpoint.Swapper { return view{c.record(key)} }

func (v view) Get(ctx context.Context, entry string) ([]byte, error) {
	seen, err := v.run(ctx, content{}, "look")
	return seen.get(entry), err
}

func (v view) Put(ctx context.Context, entry string, data []byte) error {
	_, err := v.write(ctx, entry, "note", verbPut, entry, data)
	return err
}

func (v view) Delete(ctx context.Context, entry string) error {
	_, err := v.write(ctx, entry, "note", verbDelete, entry, "")
	return err
}

func (v view) Swap(ctx context.Context, entry string, old, data []byte) (bool, error) {
	return v.write(ctx, entry, "swap", entry, old, data)
}

func (v view) write(ctx context.Context, entry string, operation ...any) (done bool, err error) {
	if entry == checkpoint.Position {
		return false, failure.Stopf("only the holder of the lease may change %s", v.Describe(entry))
	}
	seen, err := v.run(ctx, content{}, operation...)
	return seen.done, err
}

func (view) Close() error { return nil }
