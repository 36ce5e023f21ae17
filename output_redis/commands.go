package redis

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/rowsink"
)

// One DEL or MSET takes a run of keys, which costs Redis far less than a
// command for each. These limits keep it short for other clients.
const (
	runKeys  = 256
	runBytes = 1 << 20
)

// maxValueBytes is Redis's default proto-max-bulk-len. Past it the server drops
// the connection, which would look like an outage.
const maxValueBytes = 512 << 20

// replaceHash does on a cluster what MULTI does elsewhere: a client cannot
// pipeline transactions for keys of several slots.
const replaceHash = `redis.call('del', KEYS[1])
for i = 2, #ARGV, 2 do redis.call('hset', KEYS[1], ARGV[i], ARGV[i+1]) end
if ARGV[1] ~= '0' then redis.call('pexpire', KEYS[1], ARGV[1]) end
return 1`

// Apply is rowsink.Store's.
func (w *writer) Apply(ctx context.Context, _ plugin.Turn, writes []rowsink.Write) error {
	if w.client.IsCluster() {
		writes = lastForEachKey(writes)
	}
	for i := range writes {
		if write := &writes[i]; write.Action == rowsink.Put {
			if err := w.validate(write); err != nil {
				return message.Blame(write.Message, err)
			}
		}
	}
	if w.fence != nil {
		return w.applyFenced(ctx, writes)
	}
	return w.applyUnfenced(ctx, writes)
}

func (w *writer) validate(put *rowsink.Write) error {
	switch key := put.Location[0]; {
	case len(put.Value) > maxValueBytes:
		return failure.Rejectf("the value for %.200s is over Redis's limit of %d MiB", key, maxValueBytes>>20).
			WithFix("leave out the large columns with %s", fieldValue)
	case w.mode == modeHash && !gjson.Parse(put.Value).IsObject():
		return failure.Rejectf("the value for %.200s is not an object, so it has no fields for a hash", key).
			WithFix("have %s give an object, or use mode: %s", fieldValue, modeSet)
	case w.fence != nil && isFenceKey(key, w.fence.key):
		return failure.Rejectf("the row's key %.200s belongs to the fence against late writes", key).
			WithFix("set %s to a name that no row's key starts with", fieldFenceKey)
	}
	return nil
}

func (w *writer) applyUnfenced(ctx context.Context, writes []rowsink.Write) error {
	p := w.newPipeline(ctx, w.client.Redis())
	w.queue(p, writes)
	return w.client.Classify(p.send())
}

func (w *writer) queue(p *pipeline, writes []rowsink.Write) {
	if w.mode != modeHash && !p.expires {
		p.run = slices.Grow(p.run, 2*len(writes)+1)
	}
	for i := range writes {
		// Pointers become arguments without an allocation.
		write := &writes[i]
		switch key := &write.Location[0]; {
		case write.Action != rowsink.Put:
			p.extendRun("del", 0, key)
		case w.mode == modeHash:
			p.putHash(key, hashFields(write.Value))
		case p.expires:
			p.add("set", key, &write.Value, "px", p.ttlMS)
		default:
			p.extendRun("mset", len(write.Value), key, &write.Value)
		}
	}
}

type pipeline struct {
	ctx                             context.Context
	commands                        redis.Pipeliner
	cluster, inTransaction, expires bool
	ttlMS                           any // boxed once

	// run is a DEL or MSET that more keys may join. The next takes its spare room.
	run               []any
	runKeys, runBytes int
}

func (w *writer) newPipeline(ctx context.Context, to redis.Cmdable) *pipeline {
	return &pipeline{ctx: ctx, commands: to.Pipeline(), cluster: w.client.IsCluster(), expires: w.ttl > 0, ttlMS: w.ttl.Milliseconds()}
}

func (p *pipeline) extendRun(command string, size int, args ...any) {
	if len(p.run) > 0 && (p.cluster || p.run[0] != command || p.runKeys == runKeys || p.runBytes >= runBytes) {
		p.endRun()
	}
	if len(p.run) == 0 {
		p.run = append(p.run, command)
	}
	p.run, p.runKeys, p.runBytes = append(p.run, args...), p.runKeys+1, p.runBytes+size
}

func (p *pipeline) endRun() {
	if len(p.run) > 0 {
		p.commands.Do(p.ctx, slices.Clip(p.run)...)
		p.run, p.runKeys, p.runBytes = p.run[len(p.run):], 0, 0
	}
}

func (p *pipeline) add(args ...any) *redis.Cmd {
	p.endRun()
	return p.commands.Do(p.ctx, args...)
}

// hashFields gives the name and the text of each column that is not NULL.
func hashFields(row string) []string {
	texts := make([]string, 0, 32)
	gjson.Parse(row).ForEach(func(name, column gjson.Result) bool {
		if column.Type != gjson.Null {
			texts = append(texts, name.Str, rowsink.Text(column))
		}
		return true
	})
	return texts
}

func appendTexts(args []any, texts []string) []any {
	args = slices.Grow(args, len(texts))
	for i := range texts {
		args = append(args, &texts[i])
	}
	return args
}

// putHash replaces the whole hash at once: a field whose column became NULL
// goes, and no reader sees the key missing or half written.
func (p *pipeline) putHash(key *string, fields []string) {
	switch {
	case len(fields) == 0:
		p.extendRun("del", 0, key)
	case p.cluster:
		p.add(appendTexts([]any{"eval", replaceHash, 1, key, p.ttlMS}, fields)...)
	default:
		if !p.inTransaction {
			p.add("multi")
			defer p.add("exec")
		}
		p.add("del", key)
		p.add(appendTexts([]any{"hset", key}, fields)...)
		if p.expires {
			p.add("pexpire", key, p.ttlMS)
		}
	}
}

// send returns the first error, also from within a transaction. One that was
// aborted is an answer, and no error.
func (p *pipeline) send() error {
	p.endRun()
	sent, err := p.commands.Exec(p.ctx)
	if err != nil && !errors.Is(err, redis.Nil) {
		return err
	}
	for _, command := range sent {
		reply, err := command.(*redis.Cmd).Result()
		if err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
		results, _ := reply.([]any)
		for _, result := range results {
			if err, failed := result.(error); failed {
				return err
			}
		}
	}
	return nil
}
