package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/safety"
	"github.com/sluice/sluice/internal/secret"
)

// Positioned is an Exclusive source whose checkpoint can hold its position.
type Positioned interface {
	StoresPosition() bool
	// SkipsHistory reports whether a first start passes over what the source holds already.
	SkipsHistory() bool
}

// introduceKeeper returns nil unless an output keeps the position of the input that was built with res.
func introduceKeeper(source Source, res *service.Resources, plan *safety.Plan) (kept *checkpoint.Kept) {
	resumer, ok := source.(Resumer)
	i := slices.IndexFunc(plan.Sources, func(c engine.Component) bool { return c.Path == engine.Path(res) && c.Label == res.Label() })
	if ok && i >= 0 {
		kept = keptFor(res, plan, plan.Sources[i])
		resumer.KeepIn(kept)
	}
	return kept
}

// introduce tells a source's checkpoint whose it is: the pipeline of the input that was built with res.
func introduce(source Source, res *service.Resources, plan *safety.Plan) {
	claim := checkpoint.Claim{Kept: introduceKeeper(source, res, plan)}
	exclusive, ok := source.(Exclusive)
	if !ok {
		return
	}
	if positioned, ok := source.(Positioned); ok {
		claim.StoresPosition, claim.SkipsHistory = positioned.StoresPosition(), positioned.SkipsHistory()
	}
	for _, input := range plan.Sources {
		if input.Label == res.Label() {
			claim.Digest = digestOf(plan.Components)
			claim.Source, claim.Tables = addressOf(input), tablesOf(input)
		}
	}
	for _, store := range plan.Stores {
		claim.Sinks = append(claim.Sinks, checkpoint.Sink{Component: store.User.Name, Names: store.Names, Address: addressOf(store.User)})
	}
	exclusive.Checkpoint().Introduce(claim)
}

// digestOf leaves secrets out, so that a new password changes nothing.
func digestOf(value any) string { return checkpoint.Digest(secret.Redact(fmt.Sprint(value))) }

// addressOf is stored, so its result for a config must never change.
func addressOf(c engine.Component) string {
	var addresses []string
	for _, field := range []string{"dsn", "addresses", "brokers", "url", "database", "bucket", "name", "target", "resource"} {
		if value, given := c.Config[field]; given {
			addresses = append(addresses, fmt.Sprint(field, "=", value))
		}
	}
	return digestOf(addresses)
}

// tablesOf keeps of each pattern what comes before its first wildcard.
func tablesOf(input engine.Component) (tables []checkpoint.Names) {
	destination, _ := input.Config["destination"].(string)
	patterns, _ := input.Config["tables"].([]any)
	if len(patterns) == 0 {
		patterns = []any{"*"}
	}
	for _, pattern := range patterns {
		prefix, _, isWild := strings.Cut(strings.ToLower(fmt.Sprint(pattern)), "*")
		if strings.HasPrefix(prefix, "/") {
			prefix, isWild = "", true
		}
		tables = append(tables, checkpoint.Names{Prefix: destination + "/" + prefix, IsExact: !isWild})
	}
	return tables
}

func (in *Input) introduce(source Source) {
	plan := &safety.Plan{}
	if in.stream != nil {
		plan = in.stream.Plan()
	}
	introduce(source, in.res, plan)
}

// leaveTrail is called once the first position is stored.
func (in *Input) leaveTrail(ctx context.Context) {
	source := in.term.Load().source
	if positioned, ok := source.(Positioned); !ok || !positioned.StoresPosition() {
		return
	}
	if err := source.(Exclusive).Checkpoint().LeaveTrail(ctx); err != nil && ctx.Err() == nil {
		in.log.Infof("If the checkpoint is lost, the next start will look like a first one: set XDG_STATE_HOME to a directory that can keep a note of it (%v)", err)
	}
}
