package message

import (
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/lane"
)

var errMerged = errors.New("a message of another stream failed in the same output batch")

// blamed is a failure that names a message.
type blamed struct {
	error
	attempt *Attempt
	suspect int
}

func (b *blamed) Unwrap() error { return b.error }

// Blame names the message that err is about, which saves the lane the search for it.
func Blame(msg *service.Message, err error) error {
	s := StampOf(msg)
	if s == nil {
		return err
	}
	return &blamed{err, s.attempt, int(s.inBatch)}
}

// BlameAt is Blame for batch[index]. Where that is one of the results of many source
// messages, as a handle's points are, it names the source that stands at the same
// place among them. A wrong guess only lengthens the search, since a message is
// rejected only when it has failed alone.
func BlameAt(batch service.MessageBatch, index int, err error) error {
	if runsIn(batch) != nil {
		for i, item := range Items(batch) {
			if i == index {
				return Blame(item.Message(), err)
			}
		}
	}
	first := StampOf(batch[index])
	if first == nil || !first.isMerged {
		return Blame(batch[index], err)
	}
	isSibling := func(i int) bool {
		s := StampOf(batch[i])
		return s != nil && s.attempt == first.attempt && s.inBatch == first.inBatch
	}
	start, end := index, index+1
	for start > 0 && isSibling(start-1) {
		start--
	}
	for end < len(batch) && isSibling(end) {
		end++
	}
	sourcesEnd := first.attempt.Count
	if AttemptOf(batch[end:]...) == first.attempt {
		sourcesEnd = int(StampOf(batch[end]).inBatch)
	}
	sources := max(sourcesEnd-int(first.inBatch), 1)
	return &blamed{err, first.attempt, int(first.inBatch) + (index-start)*sources/(end-start)}
}

// attemptsOf finds several only where a plugin or a buffer has merged the batches of several lanes.
func attemptsOf(batch service.MessageBatch) map[*Attempt]bool {
	attempts := map[*Attempt]bool{}
	for _, msg := range batch {
		if s := StampOf(msg); s != nil {
			attempts[s.attempt] = true
		}
	}
	return attempts
}

// Fail writes err on the batch's tickets, and reports whether it has any. component may be nil.
func Fail(batch service.MessageBatch, err error, component *lane.Component) bool {
	named, _ := errors.AsType[*blamed](err)
	attempts := attemptsOf(batch)
	for a := range attempts {
		if (named == nil || named.attempt != a) && len(attempts) > 1 && failure.ClassOf(err) == failure.Reject {
			a.Fail(errMerged, lane.NoSuspect, nil)
		} else {
			a.FailWith(err, component)
		}
	}
	return len(attempts) > 0
}

// FailWith is Fail for a batch that is all a's.
func (a *Attempt) FailWith(err error, component *lane.Component) {
	suspect := lane.NoSuspect
	if named, ok := errors.AsType[*blamed](err); ok && named.attempt == a {
		suspect = named.suspect
	}
	a.Fail(err, suspect, component)
}

// Failure is the Err of the batch's ticket. If there is one, the caller must drop the
// batch, so the tickets of any other lanes in it are failed too.
func Failure(batch service.MessageBatch) error {
	first := AttemptOf(batch...)
	if first == nil {
		return nil
	}
	err := first.Err()
	if err == nil {
		return nil
	}
	for a := range attemptsOf(batch) {
		if a != first {
			a.Fail(errMerged, lane.NoSuspect, nil)
		}
	}
	return err
}
