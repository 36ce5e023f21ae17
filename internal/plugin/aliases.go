package plugin

import (
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/status"
)

// These names have moved to the packages that they stand for.
type (
	SourceState   = status.Source
	SnapshotState = status.SnapshotState
	Status        = status.Status
	Snapshot      = status.Snapshot
	Reporter      = status.Reporter
	Supervisor    = gate.Supervisor
	Changes       = message.Changes
	Chunk         = message.Chunk
	Timed         = lane.Timed
)

// QueueBytes has moved too.
const QueueBytes = lane.QueueBytes

// So have these.
var (
	Blame            = message.Blame
	BlameAt          = message.BlameAt
	ReadChange       = message.ReadChange
	SourceOf         = message.SourceOf
	MergedContext    = message.MergedContext
	HasOneSource     = message.HasOneSource
	WithMetadata     = message.WithMetadata
	Untried          = message.Untried
	SetsRejectsAside = message.SetsRejectsAside
	PreferBatchesOf  = message.PreferBatchesOf
	IsBare           = message.IsBare
	Install          = gate.Install
	Supervise        = gate.Supervise
	PlanOf           = gate.PlanOf
	ErrSkip          = gate.ErrSkip
	Statuses         = status.All
	States           = status.States
	ForgetEnded      = status.ForgetEnded
)
