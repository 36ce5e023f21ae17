package redis

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/message"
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

func partitionOf(item message.Item) (p partition) {
	if item.Table() != nil {
		return p
	}
	msg := item.Message()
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
	wire     *redisclient.Wire
	fenceKey string
	// isNode is set for a master of a cluster, and asking while it is offered the
	// keys of a slot that it is importing.
	isNode, asking bool
	// onlyScripts keeps writes out of transactions.
	onlyScripts bool
}

// tripwire is the key that a stream's transactions watch. It exists only within a script.
func (s server) tripwire(of stream) string { return s.fenceKey + ":watch:" + of.name }

// eval starts a call of one of the scripts, whose next argument is a session. A node would
// refuse declared keys of several slots, but lets a script reach any key that it has.
func (s server) eval(script string, of stream, rowKeys ...string) []string {
	tripwire := s.tripwire(of)
	call := []string{"eval", script, "0"}
	if !s.isNode {
		call = append([]string{"eval", script, strconv.Itoa(2 + len(rowKeys)), s.fenceKey, tripwire}, rowKeys...)
	}
	return append(call, s.fenceKey, tripwire, of.name)
}

// flag is a script's argument for a truth.
func flag(isSet bool) string {
	if isSet {
		return "1"
	}
	return "0"
}

// handover is less than it takes a stream to pass to another process while a
// write is unanswered, since that needs a lease, a membership or a request to time out.
const handover = time.Second

// evictionNotice is time for a consumer that was frozen to hear from its group.
const evictionNotice = 2 * time.Second

type sessionKey struct {
	stream   stream
	fenceKey string
}

// session is this process's right to write one stream to one server. All the lanes
// of an input share it, as they do the wire.
type session struct {
	// sending is held from enter until the pipeline is on the wire. So passes arrive in the
	// order of their numbers, and before the opening that ends their session.
	sending sync.Mutex

	mu sync.Mutex // guards all below, and is held while a session is opened

	// id is from the last opening, and isOpen whether the fence is thought to list it still.
	id       string
	isOpen   bool
	openedAt time.Time
	// ledAt is when this process last knew the stream to be its own. Within
	// handover of that, any other session is a pipeline that runs beside this one.
	// Later it may be that of a leader in between, whose writes must not land.
	ledAt time.Time

	// sequence numbers the runs. Redis refuses a number that is not above all that it
	// has seen, so a proxy that sends a request twice, or out of order, does no harm.
	sequence int64
}

func (f *fence) sessionOf(of stream, s server) *session {
	own, _ := f.sessions.LoadOrStore(sessionKey{of, s.fenceKey}, &session{})
	return own.(*session)
}

// pass is the right to send one pipeline.
type pass struct {
	own      *session
	session  string
	issuedAt time.Time
	// sequence is the number before that of the pipeline's next run.
	sequence int64
	// alone has the write refused if there is any other session.
	alone bool
}

// admittedKey leads a context to when its batch came, which is when delivery last checked the lease.
type admittedKey struct{}

// enter opens a session if there is none. Its errors are classified.
func (f *fence) enter(ctx context.Context, own *session, s server, of stream, runs int) (pass, error) {
	own.mu.Lock()
	defer own.mu.Unlock()
	if !own.isOpen {
		if err := f.open(ctx, own, s, of); err != nil {
			return pass{}, err
		}
	}
	// A leader that was paused must not get its batch in with a session that is
	// newer than its successor's. The retry checks the lease, and keeps the session.
	if waited := own.openedAt.Sub(ctx.Value(admittedKey{}).(time.Time)); waited > handover {
		return pass{}, failure.Retryf("the batch waited %v for a session on Redis %s, and another process may be leading by now",
			waited.Round(time.Millisecond), f.client.Address)
	}
	p := pass{own: own, session: own.id, issuedAt: time.Now(), sequence: own.sequence, alone: time.Since(own.ledAt) > handover}
	own.sequence += int64(runs)
	return p, nil
}

func (f *fence) open(ctx context.Context, own *session, s server, of stream) error {
	asked := time.Now()
	takeOver, yields := asked.Sub(own.ledAt) > handover, of.isPartition && own.id != ""
	call := append(s.eval(openScript, of), own.id, rand.Text(), flag(takeOver), flag(yields))
	if s.isNode {
		// These may have been the node's fence before it gained slots, so a late write may name them.
		call = append(call, f.keysOn(ctx, s.client, formerKeyCount, s.fenceKey)...)
	}
	opened, err := f.sendProbed(ctx, s, of, call)
	if err != nil {
		return err
	}
	own.id = opened.Text
	if own.id == "" {
		// A group has no lease that delivery could check.
		wait := failure.Retryf("another process has written this partition to Redis %s, so this one waits to hear whether it is still its own", f.client.Address)
		wait.After = evictionNotice
		return wait
	}
	own.isOpen, own.openedAt = true, time.Now()
	if takeOver {
		own.ledAt = asked
	}
	return nil
}

// leave gives the pass back, with whether Redis honoured it.
func (p pass) leave(honoured bool) {
	own := p.own
	own.mu.Lock()
	defer own.mu.Unlock()
	switch {
	case p.session != own.id || !own.isOpen:
	case !honoured:
		own.isOpen = false
	case p.issuedAt.After(own.ledAt):
		own.ledAt = p.issuedAt
	}
}

// abandon makes the stream's next write end every session, since a write that
// failed may yet arrive. It does so on all servers, as slots can move meanwhile.
func (f *fence) abandon(of stream) {
	for id, value := range f.sessions.Range {
		if own := value.(*session); id.(sessionKey).stream == of {
			own.mu.Lock()
			own.isOpen, own.ledAt = false, time.Time{}
			own.mu.Unlock()
		}
	}
}
