package testcanal

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/sluice/sluice/internal/testkit/canalpb"
)

// Canal's default buffer. Unacknowledged entries fill it.
const (
	ringEntries = 16384
	ringBytes   = 16 << 20
)

type stored struct {
	raw []byte
	// binlogBytes is what fetch_size counts. bytesBefore is its sum over the earlier entries.
	binlogBytes, bytesBefore int64
	// resumable marks where a restarted server can begin.
	resumable bool
}

type batch struct {
	id  int64
	end int
}

// client is a subscription. Each counts its own batches.
type client struct {
	outstanding []batch
	lastID      int64
}

// Store is a destination: its entries, and the one read pointer that all its
// clients share.
type Store struct {
	version Version
	// fetching is held through a fetch, so that a rollback waits for it.
	fetching sync.Mutex

	mu           sync.Mutex // guards all below
	entries      []stored
	bytes        int64
	acked, read  int
	clients      map[string]*client
	filter       string
	tables       *regexp.Regexp
	refusals     []string
	emptyFetches int
}

// NewStore makes an empty destination of the newest release.
func NewStore() *Store { return Newest.NewStore() }

// NewStore makes an empty destination.
func (v Version) NewStore() *Store { return &Store{version: v, clients: map[string]*client{}} }

// Append adds encoded Entry messages of the newest release, as if their events were
// read from MySQL. The filter applies now, and a transaction that it empties is left out.
func (st *Store) Append(entries ...[]byte) {
	st.mu.Lock()
	tables := st.tables
	st.mu.Unlock()
	var added []stored
	previous, filtered := pb.EntryType_NO_ENTRY, false
	for _, raw := range st.version.Entries(entries...) {
		var e pb.Entry
		_ = proto.Unmarshal(raw, &e) // tests add malformed entries too
		switch {
		case !passes(tables, e.Header):
			filtered = true
			continue
		case filtered && previous == pb.EntryType_BEGIN && e.EntryType == pb.EntryType_END:
			added = added[:len(added)-1]
		default:
			added = append(added, stored{
				raw: raw, binlogBytes: max(e.GetHeader().GetEventLength(), 1),
				resumable: e.EntryType == pb.EntryType_BEGIN || e.EntryType == pb.EntryType_END,
			})
		}
		previous, filtered = e.EntryType, false
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, e := range added {
		e.bytesBefore = st.bytes
		st.entries, st.bytes = append(st.entries, e), st.bytes+e.binlogBytes
	}
}

// State is what a test can see of a destination.
type State struct {
	// Entries passed the filter; Read and Acked count from the first.
	Entries, Read, Acked int
	EmptyFetches         int
	Filter               string
	Subscribers          int
	// Refusals are the errors that clients were sent, but for answers to an ack of the highest id.
	Refusals []string
}

// State returns the present state.
func (st *Store) State() State {
	st.mu.Lock()
	defer st.mu.Unlock()
	return State{len(st.entries), st.read, st.acked, st.emptyFetches, st.filter, len(st.clients), slices.Clone(st.refusals)}
}

// AllAcked reports whether every entry is acknowledged.
func (st *Store) AllAcked() bool {
	state := st.State()
	return state.Acked == state.Entries
}

// Restart forgets the batches and their ids, and goes back to the last
// acknowledged start or end of a transaction.
func (st *Store) Restart() {
	st.mu.Lock()
	defer st.mu.Unlock()
	for st.acked = max(st.acked-1, 0); st.acked > 0 && !st.entries[st.acked].resumable; {
		st.acked--
	}
	st.read = st.acked
	for _, c := range st.clients {
		*c = client{}
	}
}

// Rewind makes every entry new again.
func (st *Store) Rewind() {
	st.mu.Lock()
	st.acked = 0
	st.mu.Unlock()
	st.Restart()
}

func (st *Store) noteRefusal(refusal error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.refusals = append(st.refusals, refusal.Error())
}

// SetFilter is the operator's canal.instance.filter.regex. A client's filter replaces it.
func (st *Store) SetFilter(filter string) error {
	tables, err := compileFilter(filter)
	if err != nil {
		return err
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.filter, st.tables = filter, tables
	return nil
}

// Subscribe is a client's request. An empty filter leaves the present one.
func (st *Store) Subscribe(clientID, filter string) error {
	if filter != "" {
		if err := st.SetFilter(filter); err != nil {
			return err
		}
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.clients[clientID] == nil {
		st.clients[clientID] = &client{}
	}
	return nil
}

func notSubscribed(clientID string) error {
	return fmt.Errorf("ClientIdentity:ClientIdentity[destination=%s,clientId=%s,filter=<null>] should subscribe first", Destination, clientID)
}

// get waits until the batch is full or the time is up.
func (st *Store) get(request *pb.Get) (*pb.Messages, error) {
	const milliseconds = 2
	if request.Timeout == 0 || request.Unit != milliseconds {
		return nil, errors.New("this fetch would wait for ever, or for nanoseconds")
	}
	st.fetching.Lock()
	defer st.fetching.Unlock()
	for deadline := time.Now().Add(time.Duration(request.Timeout) * time.Millisecond); ; time.Sleep(time.Millisecond) {
		if messages, err := st.take(request, !time.Now().Before(deadline)); messages != nil || err != nil {
			return messages, err
		}
	}
}

func (st *Store) take(request *pb.Get, timeIsUp bool) (*pb.Messages, error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	c := st.clients[request.ClientId]
	if c == nil {
		return nil, notSubscribed(request.ClientId)
	}
	messages, room := &pb.Messages{BatchId: -1}, int64(request.FetchSize)<<10
	for _, e := range st.entries[st.read:min(len(st.entries), st.acked+ringEntries)] {
		if room < 0 || e.bytesBefore-st.entries[st.acked].bytesBefore >= ringBytes {
			break
		}
		messages.Entries, room = append(messages.Entries, e.raw), room-e.binlogBytes
	}
	switch {
	case room >= 0 && !timeIsUp:
		return nil, nil
	case len(messages.Entries) == 0:
		st.emptyFetches++
	default:
		c.lastID++
		st.read += len(messages.Entries)
		c.outstanding, messages.BatchId = append(c.outstanding, batch{c.lastID, st.read}), c.lastID
	}
	return messages, nil
}

// ack also frees what other clients were given before the batch.
func (st *Store) ack(clientID string, id int64) error {
	st.mu.Lock()
	defer st.mu.Unlock()
	c := st.clients[clientID]
	switch {
	case c == nil:
		return notSubscribed(clientID)
	case !slices.ContainsFunc(c.outstanding, func(b batch) bool { return b.id == id }):
		return fmt.Errorf("ack error , clientId:%s batchId:%d is not exist , please check", clientID, id)
	case c.outstanding[0].id != id:
		return fmt.Errorf("batchId:%d is not the firstly:%d", id, c.outstanding[0].id)
	}
	end := c.outstanding[0].end
	c.outstanding = c.outstanding[1:]
	if end <= st.acked {
		return errors.New("no match ack position")
	}
	st.acked, st.read = end, max(st.read, end)
	return nil
}

func (st *Store) rollback(clientID string, id int64) error {
	if id != 0 {
		return errors.New("rolling back one batch leaves the later ones outstanding")
	}
	st.fetching.Lock()
	defer st.fetching.Unlock()
	st.mu.Lock()
	defer st.mu.Unlock()
	if c := st.clients[clientID]; c != nil {
		st.read, c.outstanding = st.acked, nil
	}
	return nil
}
