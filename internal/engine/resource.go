package engine

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// ResourceKinds are in the order in which one may need another.
var ResourceKinds = []string{"rate_limit", "cache", "processor", "input", "output"}

// goNames are how Benthos's methods and fields spell each kind.
var goNames = map[string]string{"rate_limit": "RateLimit", "cache": "Cache", "processor": "Processor", "input": "Input", "output": "Output"}

// ResourceID names a resource.
type ResourceID struct{ Kind, Label string }

// BuildResource builds a resource now. Benthos would wait for its first use.
func BuildResource(ctx context.Context, res *service.Resources, id ResourceID) error {
	switch id.Kind {
	case Input:
		return res.AccessInput(ctx, id.Label, func(*service.ResourceInput) {})
	case Processor:
		return res.AccessProcessor(ctx, id.Label, func(*service.ResourceProcessor) {})
	case Output:
		return res.AccessOutput(ctx, id.Label, func(*service.ResourceOutput) {})
	case Cache:
		return res.AccessCache(ctx, id.Label, func(service.Cache) {})
	default:
		return res.AccessRateLimit(ctx, id.Label, func(service.RateLimit) {})
	}
}
