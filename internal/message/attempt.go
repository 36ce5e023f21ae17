package message

import (
	"cmp"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/lane"
)

// Attempt is one try at one batch.
type Attempt struct {
	*lane.Ticket
	// Sender is nil for a dead letter.
	Sender *Sender

	form     Form
	messages service.MessageBatch
	runs     []Run
	shapes   change.ShapeSet
}

// NewAttempt starts a batch that the first component will get in the given form.
func NewAttempt(ticket *lane.Ticket, sender *Sender, form Form) *Attempt {
	return &Attempt{Ticket: ticket, Sender: sender, form: form}
}

// AttemptOf is nil behind an input that is not Sluice's.
func AttemptOf(batch ...*service.Message) *Attempt {
	if len(batch) > 0 {
		if s := StampOf(batch[0]); s != nil {
			return s.attempt
		}
	}
	return nil
}

// IsLenient reports whether the batch may pass what would be refused or slowed down for it.
func (a *Attempt) IsLenient() bool { return a.Sender == nil || a.Sender.AllowsUnsafe }

// Take implements lane.Batch. A batch holds only one shape of each table.
func (a *Attempt) Take(run lane.Run[Chunk]) int {
	shared := &segment{attempt: a, chunk: run.Chunk}
	if source, ok := run.Chunk.(ChangeChunk); ok {
		shared.changes = source.changes()
		run.Count = a.shapes.Admit(&shared.changes.Batch, run.First, run.Count)
	}
	if a.form == ArchivedRuns {
		a.form = Lines
		if shared.changes != nil {
			a.form = Runs
		}
	}
	if a.form == Runs && run.Count > 0 {
		if shared.changes != nil {
			shared.changes.wentAsRuns.Store(true)
		}
		a.runs = append(a.runs, Run{count: run.Count, first: Stamp{shared, int32(run.First), int32(a.Count)}})
		return run.Count
	}
	if bodies, ok := run.Chunk.(Bodies); ok && a.form == Lines && run.BytesEach < joinBelow && run.Count > 0 {
		msg := run.Chunk.Message(&Stamp{shared, int32(run.First), int32(a.Count)}, run.First)
		msg.SetBytes(join(bodies, run.First, run.Count))
		a.messages = append(a.messages, msg)
		return run.Count
	}
	stamps := make([]Stamp, run.Count)
	for i := range stamps {
		stamps[i] = Stamp{shared, int32(run.First + i), int32(a.Count + i)}
		a.messages = append(a.messages, run.Chunk.Message(&stamps[i], run.First+i))
	}
	return run.Count
}

// Messages returns the batch in its form, and how many messages Benthos will not count.
func (a *Attempt) Messages() (batch service.MessageBatch, hidden int64) {
	if a.form == Runs {
		return Runs.PackRuns(a.runs)
	}
	if a.form == Bundle {
		return Bundle.Pack(a.messages)
	}
	return a.messages, 0
}

// Sender is what the gates know of an input of Sluice's.
type Sender struct {
	AllowsUnsafe bool
	// DefersProcessors has the gates of outputs run the processors before them.
	DefersProcessors bool
	// streams has each Stream that its messages are known to pass.
	streams sync.Map
}

// Stream is a stream that an input's messages pass.
type Stream interface {
	// Policy fails once the stream is gone.
	Policy() (policy lane.Policy, ok bool)
}

// Enter notes that the sender's messages pass a stream.
func (s *Sender) Enter(stream Stream) {
	if _, isKnown := s.streams.Load(stream); !isKnown {
		s.streams.Store(stream, struct{}{})
	}
}

// Policy is the strictest of the streams that the messages pass. It asks for single
// messages until one has found its way into a stream.
func (s *Sender) Policy() (all lane.Policy) {
	isKnown := false
	for stream := range s.streams.Range {
		policy, ok := stream.(Stream).Policy()
		if !ok {
			s.streams.Delete(stream)
			continue
		}
		if !isKnown || policy.InFlight < all.InFlight {
			all.InFlight = policy.InFlight
		}
		if !isKnown || policy.Window() < all.Window() {
			all.WindowBytes = policy.WindowBytes
		}
		all.IsBulk = policy.IsBulk && (all.IsBulk || !isKnown)
		all.BatchBytes = cmp.Or(all.BatchBytes, policy.BatchBytes)
		isKnown, all.OneAtATime = true, all.OneAtATime || policy.OneAtATime
		if policy.Linger.Period > all.Linger.Period {
			all.Linger = policy.Linger
		}
	}
	all.OneAtATime = (all.OneAtATime || !isKnown) && !s.AllowsUnsafe
	return all
}

// SetsRejectsAside reports whether a reject of msg would be skipped or dead-lettered,
// and not stop the input.
func SetsRejectsAside(msg *service.Message) bool {
	a := AttemptOf(msg)
	return a != nil && a.SetsAside
}

// PreferBatchesOf tells the input of msg that a component works on count messages at once.
func PreferBatchesOf(msg *service.Message, count int) {
	if a := AttemptOf(msg); a != nil {
		a.PreferMultiplesOf(count)
	}
}

// Untried is lane.Ticket's.
func Untried(batch service.MessageBatch) {
	if a := AttemptOf(batch...); a != nil {
		a.Untried()
	}
}
