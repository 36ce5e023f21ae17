// Package sluice is the whole plugin bundle. Importing it registers every
// component, and Main turns a program into the `connect` binary.
//
// Before Main, a program can register its own functions as subscribers, change
// handlers and hooks, and add HTTP routes. Each function becomes a processor
// that a config names, as in `processors: [{send_invoice: {}}]`.
package sluice

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/cli"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/gate"
)

// A program that builds its own streams, with a stock input, needs this too:
// Benthos would write the batch that one of our processors failed on.
func init() { gate.Install() }

// Main runs the `connect` command with every registered plugin, and exits.
func Main(options ...service.CLIOptFunc) {
	cli.Main(append([]service.CLIOptFunc{engine.OnConfigParse(serveRoutes)}, options...)...)
}
