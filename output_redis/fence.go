package redis

import (
	"context"
	_ "embed"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/redisclient"
)

// The scripts are sent whole. After a NOSCRIPT, the transaction that one of them
// was to check would run unchecked.
var (
	//go:embed sessions.lua
	sessionsSource string
	//go:embed open.lua
	openSource string
	//go:embed check.lua
	checkSource string
	//go:embed write.lua
	writeSource string

	openScript  = sessionsSource + openSource
	checkScript = sessionsSource + checkSource + "return {}"
	writeScript = sessionsSource + checkSource + writeSource
)

const defaultFenceKey = "sluice:fence"

// fence has Redis refuse a write that arrives late. Each write names a session,
// and lands only while a hash in Redis lists that session. A process ends a
// stream's sessions before its first write and after any failure, so whatever is
// still on its way by then is refused.
//
// Nothing in it comes from the source or from a clock, and a live writer that is
// refused opens a new session and sends again. So no state of the fence, and no
// loss of it, can keep a write out that should land.
type fence struct {
	client *redisclient.Client
	// key is the hash, and the start of the fence's other keys.
	key string
	// template is the output's `key`, which keeps unrelated pipelines apart.
	template string
	gates    sync.Map // gateID to *gate
}

// stream is changes that have one order, whichever process writes them.
type stream struct {
	name        string
	isPartition bool
}

// partition is where a message is in Kafka, or zero.
type partition struct {
	topic  string
	number int64
}

func partitionOf(msg *service.Message) (p partition) {
	if number, ok := msg.MetaGetMut("kafka_partition"); ok {
		topic, _ := msg.MetaGetMut("kafka_topic")
		p.topic, _ = topic.(string)
		p.number, _ = number.(int64)
	}
	return p
}

// streamOf gives each partition its own, since a group moves them one by one.
func (f *fence) streamOf(p partition) stream {
	if p.topic == "" {
		return stream{name: f.template}
	}
	return stream{name: fmt.Sprintf("%s %s:%d", f.template, p.topic, p.number), isPartition: true}
}

// isFenceKey reports whether key belongs to the fence at fenceKey.
func isFenceKey(key, fenceKey string) bool {
	rest, found := strings.CutPrefix(key, fenceKey)
	return found && (rest == "" || rest[0] == ':')
}

// server is one Redis that takes writes.
type server struct {
	client   redis.UniversalClient
	fenceKey string
	// isNode is set for a master of a cluster, and asking while it is offered the
	// keys of a slot that it is importing.
	isNode, asking bool
}

func (s server) pipeline(ctx context.Context) *pipeline {
	return &pipeline{ctx: ctx, commands: s.client.Pipeline()}
}

// tripwire is the key that a stream's transactions watch. It exists only within a script.
func (s server) tripwire(of stream) string { return s.fenceKey + ":watch:" + of.name }

// eval starts a call of one of the scripts. A node would refuse declared keys of
// several slots, but lets a script reach any key that it has.
func (s server) eval(script string, of stream, session string, rowKeys ...any) []any {
	tripwire := s.tripwire(of)
	call := []any{"eval", script, 0}
	if !s.isNode {
		call = append([]any{"eval", script, 2 + len(rowKeys), s.fenceKey, tripwire}, rowKeys...)
	}
	return append(call, s.fenceKey, tripwire, of.name, session)
}

// probe adds the commands whose denial would not stop a write: without HGET it
// is refused for ever, and without WATCH or MULTI it lands unchecked.
func (s server) probe(commands *pipeline, of stream) {
	commands.add("hget", s.fenceKey, of.name)
	if !s.isNode {
		commands.add("watch", s.tripwire(of))
		commands.add("multi")
		commands.add("exec")
	}
}

var unsupported = regexp.MustCompile(`(?i)CROSSSLOT|(unknown|unsupported) command|not support`)

// explain classifies a failure of the fence's own commands.
func (f *fence) explain(err error) error {
	if err == nil {
		return nil
	}
	stop := failure.Stopf("on Redis %s: the fence against late writes cannot be kept at %s: %w", f.client.Address, f.key, err)
	switch {
	case redisclient.IsDenied(err):
		needed := "+eval +hget +hset +del +watch +multi +exec"
		if f.client.IsCluster() {
			needed = "+eval +hget +hset +del +asking"
		}
		return stop.WithFix("run ACL SETUSER %s ~%s* %s; for a user that must stay within its keys, put %s among them",
			f.client.User, globEscaper.Replace(f.key), needed, fieldFenceKey)
	case strings.Contains(err.Error(), "WRONGTYPE"):
		return stop.WithFix("something else uses that key: set %s to another", fieldFenceKey)
	case unsupported.MatchString(err.Error()) && !f.client.IsCluster():
		return stop.WithFix("connect to a server with scripts and transactions, or to a cluster's nodes with `kind: cluster`; "+
			`failing that, set %s: "", and a late write can then win`, fieldFenceKey)
	}
	return f.client.Classify(err)
}

// check runs the fence's commands as a late writer would, which stores nothing.
func (f *fence) check(ctx context.Context) error {
	servers, err := f.servers(ctx)
	for _, s := range servers {
		if err != nil {
			break
		}
		commands, nobody := s.pipeline(ctx), stream{name: "doctor"}
		commands.add(s.eval(checkScript, nobody, "")...)
		s.probe(commands, nobody)
		err = f.explain(commands.send())
	}
	return err
}
