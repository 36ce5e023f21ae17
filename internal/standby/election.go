package standby

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/failure"
)

var (
	// ErrInUse marks a lease, or a checkpoint, that another process holds.
	ErrInUse = errors.New("in use by a running pipeline")
	// ErrNoLeader comes with ErrInUse from a candidate that waits although nobody leads.
	ErrNoLeader = errors.New("nobody leads")
)

// Candidate asks an arbiter for the lease. One candidate serves all of a process's terms.
type Candidate interface {
	// Bid tries once, and fails with ErrInUse while another process leads. It returns
	// neither a term nor an error if it has nothing to report. ctx ends with the bidding.
	Bid(ctx context.Context) (Term, error)
	// Pause is how long to wait before the next bid.
	Pause() time.Duration
}

// Term is one spell as the leader. It renews its lease until Close, which hands that over.
type Term interface {
	Lease() *Lease
	// Token is higher for each new leader.
	Token() int64
	Close() error
}

// Process is the work that only the leader may do.
type Process interface {
	// Waiting is told why a bid failed. An error from it ends the election.
	Waiting(ctx context.Context, cause error) error
	// Lead returns when the work is over or the lease is lost. The process closes the term.
	Lead(Term) error
	// StepDown follows a Lead whose lease was lost, and prepares for the next.
	StepDown(cause error) error
}

// Run has a process lead, in as many terms as its work takes.
func Run(ctx context.Context, candidate Candidate, process Process) error {
	for {
		term, err := Await(ctx, candidate, process.Waiting)
		if err != nil {
			return err
		}
		err = process.Lead(term)
		lost := term.Lease().Err()
		if lost == nil || ctx.Err() != nil {
			return err
		}
		if err := process.StepDown(lost); err != nil {
			return err
		}
	}
}

// Await bids until the candidate leads, or a bid fails with a stop.
func Await(ctx context.Context, candidate Candidate, waiting func(ctx context.Context, cause error) error) (Term, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		term, err := candidate.Bid(ctx)
		if err != nil && ctx.Err() == nil && failure.ClassOf(err) != failure.Stop {
			err = waiting(ctx, err)
		}
		if term != nil || err != nil {
			return term, err
		}
		if err := failure.Sleep(ctx, candidate.Pause()); err != nil {
			return nil, err
		}
	}
}
