package eventfilter

import (
	"context"
	"errors"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/sluice/sluice/internal/delivery"
)

const catchName = "sluice_catch"

func init() {
	spec := service.NewConfigSpec().
		Categories("Composition").
		Summary("Like `catch`, except that an error which its own processors raise stands.").
		Description("Every `catch` in a rule or subscription works this way, so that it can look at `error()` and then skip, retry or fail.").
		Field(service.NewProcessorListField("").Default([]any{}))
	service.MustRegisterBatchProcessor(catchName, spec, func(conf *service.ParsedConfig, _ *service.Resources) (service.BatchProcessor, error) {
		steps, err := conf.FieldProcessorList()
		return catcher{steps}, err
	})
}

// withOwnCatch copies a config, with ours in place of each catch processor.
// Benthos's would swallow a throw, and pass the failed message on to the sink.
func withOwnCatch(node *yaml.Node) *yaml.Node {
	copies := map[*yaml.Node]*yaml.Node{nil: nil}
	var clone func(*yaml.Node) *yaml.Node
	clone = func(original *yaml.Node) *yaml.Node {
		if known, ok := copies[original]; ok {
			return known
		}
		n := new(*original)
		copies[original] = n
		n.Alias, n.Content = clone(n.Alias), slices.Clone(n.Content)
		for i := range n.Content {
			if n.Content[i] = clone(n.Content[i]); n.Kind == yaml.SequenceNode {
				renameCatch(resolveAlias(n.Content[i]))
			}
		}
		return n
	}
	return clone(node)
}

func renameCatch(processor *yaml.Node) {
	for i := 0; processor.Kind == yaml.MappingNode && i+1 < len(processor.Content); i += 2 {
		if key := processor.Content[i]; key.Value == "catch" && resolveAlias(processor.Content[i+1]).Kind == yaml.SequenceNode {
			key.Value = catchName
		}
	}
}

func resolveAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

type catcher struct{ delivery.Handler }

func (c catcher) ProcessBatch(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	result := make(service.MessageBatch, 0, len(batch))
	for _, msg := range batch {
		caught := msg.GetError()
		if caught == nil {
			result = append(result, msg)
			continue
		}
		recovered, err := c.recover(ctx, msg, caught)
		if err != nil {
			return nil, err
		}
		result = append(result, recovered...)
	}
	if len(result) == 0 {
		return nil, nil
	}
	return []service.MessageBatch{result}, nil
}

func (c catcher) recover(ctx context.Context, msg *service.Message, caught error) (service.MessageBatch, error) {
	failedAnew := func(msg *service.Message) bool { return msg.GetError() != nil && !errors.Is(msg.GetError(), caught) }
	batch := service.MessageBatch{msg}
	for _, step := range c.Handler {
		if len(batch) == 0 || slices.ContainsFunc(batch, failedAnew) {
			break
		}
		batches, err := step.ProcessBatch(ctx, batch)
		if err != nil {
			return nil, err
		}
		batch = slices.Concat(batches...)
	}
	for _, msg := range batch {
		if !failedAnew(msg) {
			msg.SetError(nil)
		}
	}
	return batch, nil
}
