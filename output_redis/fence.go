package redis

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/redisclient"
)

// The scripts are sent whole. After a NOSCRIPT, the transaction that one of them
// was to check would run unchecked.
//
// Aliyun's proxy reads a script's text. Each call must have a literal command and
// a literal KEYS[n] and hold no other call, and unpack is not to be had. It allows
// an assignment to KEYS[n], which is how a loop goes through the declared keys.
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
	sessions sync.Map // of sessionKey to *session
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
	if number, ok := msg.MetaGetMut(kafkaclient.MetaPartition); ok {
		topic, _ := msg.MetaGetMut(kafkaclient.MetaTopic)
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
