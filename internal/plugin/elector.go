package plugin

import "github.com/sluice/sluice/internal/checkpoint"

// Elector is an Exclusive source whose own system can choose the process that leads.
// The lease is lent to its checkpoint, as a cache's is.
type Elector interface {
	// Candidate is nil if the choice is left to the checkpoint.
	Candidate() checkpoint.Candidate
}
