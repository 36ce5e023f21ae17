package testcanal

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/sluice/sluice/tests/canal/canalpb"
)

// ringEntries is canal's default buffer size. Unacknowledged entries fill it.
const ringEntries = 16384

type stored struct {
	raw []byte
	// binlogBytes is what fetch_size counts.
	binlogBytes int64
	// resumable marks where a restarted server can begin.
	resumable bool
}

type batch struct {
	id  int64
	end int
}

// Store is a destination: its entries, and the one read pointer that all its
// clients share.
type Store struct {
	// turn is held through a fetch, so that a rollback waits for it.
	turn sync.Mutex

	mu           sync.Mutex // guards all below
	entries      []stored
	acked, read  int
	outstanding  []batch
	lastID       int64
	subscribers  map[string]bool
	filter       string
	refusals     []string
	emptyFetches int
}

// NewStore makes an empty destination.
func NewStore() *Store { return &Store{subscribers: map[string]bool{}} }

// Append adds encoded Entry messages, as if read from MySQL.
func (st *Store) Append(entries ...[]byte) {
	added := make([]stored, len(entries))
	for i, raw := range entries {
		var e pb.Entry
		_ = proto.Unmarshal(raw, &e) // tests add malformed entries too
		added[i] = stored{raw, max(e.GetHeader().GetEventLength(), 1), e.EntryType == pb.EntryType_BEGIN || e.EntryType == pb.EntryType_END}
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.entries = append(st.entries, added...)
}

// State is what a test can see of a destination.
type State struct {
	// Entries were appended; Read and Acked count from the first.
	Entries, Read, Acked int
	EmptyFetches         int
	Filter               string
	// Refusals are the errors that clients were sent.
	Refusals []string
}

// State returns the present state.
func (st *Store) State() State {
	st.mu.Lock()
	defer st.mu.Unlock()
	return State{len(st.entries), st.read, st.acked, st.emptyFetches, st.filter, slices.Clone(st.refusals)}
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
	st.read, st.outstanding, st.lastID = st.acked, nil, 0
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

func (st *Store) subscribe(client, filter string) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.subscribers[client] = true; filter != "" {
		st.filter = filter
	}
}

var errNotSubscribed = errors.New("ClientIdentity should subscribe first")

// get waits until the batch is full or the time is up.
func (st *Store) get(request *pb.Get) (*pb.Messages, error) {
	const milliseconds = 2
	if request.Timeout == 0 || request.Unit != milliseconds {
		return nil, errors.New("this fetch would wait for ever, or for nanoseconds")
	}
	st.turn.Lock()
	defer st.turn.Unlock()
	for deadline := time.Now().Add(time.Duration(request.Timeout) * time.Millisecond); ; time.Sleep(time.Millisecond) {
		if messages, err := st.take(request, !time.Now().Before(deadline)); messages != nil || err != nil {
			return messages, err
		}
	}
}

func (st *Store) take(request *pb.Get, timeIsUp bool) (*pb.Messages, error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if !st.subscribers[request.ClientId] {
		return nil, errNotSubscribed
	}
	messages, room := &pb.Messages{BatchId: -1}, int64(request.FetchSize)<<10
	for _, e := range st.entries[st.read:min(len(st.entries), st.acked+ringEntries)] {
		if room < 0 {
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
		st.lastID++
		st.read += len(messages.Entries)
		st.outstanding, messages.BatchId = append(st.outstanding, batch{st.lastID, st.read}), st.lastID
	}
	return messages, nil
}

func (st *Store) ack(client string, id int64) error {
	st.mu.Lock()
	defer st.mu.Unlock()
	switch {
	case !st.subscribers[client]:
		return errNotSubscribed
	case !slices.ContainsFunc(st.outstanding, func(b batch) bool { return b.id == id }):
		return fmt.Errorf("ack error , batchId:%d is not exist , please check", id)
	case st.outstanding[0].id != id:
		return fmt.Errorf("batchId:%d is not the firstly:%d", id, st.outstanding[0].id)
	}
	st.acked, st.outstanding = st.outstanding[0].end, st.outstanding[1:]
	return nil
}

func (st *Store) rollback(id int64) error {
	if id != 0 {
		return errors.New("rolling back one batch leaves the later ones outstanding")
	}
	st.turn.Lock()
	defer st.turn.Unlock()
	st.mu.Lock()
	defer st.mu.Unlock()
	st.read, st.outstanding = st.acked, nil
	return nil
}
