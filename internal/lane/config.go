package lane

import (
	"cmp"
	"context"
	"errors"
	"time"
)

var (
	// ErrClosed means that what is still queued will not be delivered.
	ErrClosed = errors.New("delivery has ended")
	// ErrTooMany sends a batch back, to be sent again one message at a time.
	ErrTooMany = errors.New("a stream that takes one change at a time was sent several")
)

// Chunk is a run of messages that a source read together. A chunk with no
// message only moves the position. Once queued it must not change.
type Chunk interface {
	Len() int
	// Size is the memory that the chunk holds, in bytes.
	Size() int
	// Position tells an operator where message i came from.
	Position(i int) string
	// Delivered reports that the first n messages, and all chunks before this
	// one, are done with. It is called in order and must not block.
	Delivered(n int)
}

// Timed is a Chunk that knows when the source took message i, which gives the lag.
type Timed interface {
	Time(i int) time.Time
}

// Config is what the lanes of one input share.
type Config[C Chunk] struct {
	Settings
	Pipeline Pipeline[C]
	Observer Observer
}

// Settings are the user's.
type Settings struct {
	MaxBatchCount int
	// Lanes is how many lanes each ordered stream is spread over.
	Lanes int
	// With neither of these, a reject is a stop.
	SkipsRejects, HasDeadLetter bool
	// MaxRejectsInRow is how many rejects by one component count as an outage, or 0.
	MaxRejectsInRow int
}

// Pipeline is where a lane's messages go.
type Pipeline[C Chunk] interface {
	Policy() Policy
	// KeyOf hashes the key of a chunk's message. One with none is a barrier.
	KeyOf(chunk C, index int) (hash uint64, hasKey bool)
	NewBatch(*Ticket) Batch[C]
	WriteDeadLetter(context.Context, *Ticket, Letter[C]) error
}

// Policy is what a pipeline asks of its batches.
type Policy struct {
	OneAtATime bool
	// InFlight is the most batches that a lane may have in flight. One always may be.
	InFlight int
	// BatchBytes, unless it is 0, lowers the limit on a batch.
	BatchBytes int
	// WindowBytes, unless it is 0, replaces the limit on all that an input has in flight.
	WindowBytes int
	// IsBulk is set if no component waits for each message, so batches need not start short.
	IsBulk bool
	Linger Linger
}

const (
	// defaultWindowBytes leaves room for the pipeline's own copy of each message.
	defaultWindowBytes = 26 << 20
	// messageOverhead is added for each message in the window, which bounds small ones too.
	messageOverhead = 128
)

// Window is the bytes in flight past which no batch overlaps another.
func (p Policy) Window() int { return cmp.Or(p.WindowBytes, defaultWindowBytes) }

// Linger has a batch wait until Period has passed since the last one was sent, unless it
// reaches Count or Bytes. Each may be 0.
type Linger struct {
	Count, Bytes int
	Period       time.Duration
}

// Batch is the messages of one attempt.
type Batch[C Chunk] interface {
	// Take adds messages from the start of run, and returns how many. If that is not
	// all of them, the batch ends there.
	Take(run Run[C]) int
	// Send returns once the pipeline has the batch. The answer goes to Ticket.Ack.
	Send(context.Context) error
}

// Run is some neighbouring messages of a chunk.
type Run[C Chunk] struct {
	Chunk        C
	First, Count int
	// BytesEach is the average size of the chunk's messages.
	BytesEach int
}

// Letter is a rejected message.
type Letter[C Chunk] struct {
	Chunk  C
	Index  int
	Reason error
}

// Observer hears of a lane's failures.
type Observer interface {
	// Failed is told of a failure after which a shorter batch is sent at once.
	Failed(cause error)
	Retrying(work string, cause error)
	// SetAside is told of a rejected message that was skipped or dead-lettered.
	SetAside(position string, reason error)
	Stop(cause error)
}

// Lease is the right to deliver a stream that can pass to another process.
type Lease interface {
	// Err is not nil while another process may be delivering. No component gets a batch then.
	Err() error
	// Context ends once the lease is lost for good, which closes the lane.
	Context() context.Context
}
