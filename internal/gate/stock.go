package gate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/safety"
)

// This file has what the gates must know of single stock components.

// cases are the checks by which a component routes messages. Benthos takes a check
// that fails for false, which drops the message or sends it the wrong way.
type cases []routeCase

type routeCase struct {
	safety.Case
	check *bloblang.Executor // nil takes every message
}

func casesOf(res *service.Resources, c engine.Component) (all cases) {
	for _, written := range safety.Cases(c) {
		parsed := routeCase{Case: written}
		if written.Check != "" {
			parsed.check, _ = engine.Bloblang(res).Parse(written.Check) // the component has parsed it
		}
		all = append(all, parsed)
	}
	return all
}

// match runs the checks that the component will run on msg. It returns the last
// case that takes it, or nil.
func (all cases) match(msg *service.Message) (last *routeCase, err error) {
	for i := 0; i < len(all) && (last == nil || last.Continues); i++ {
		if passes, err := all[i].passes(msg); err != nil {
			return nil, fmt.Errorf("the check of case %d failed: %w", i, err)
		} else if passes {
			last = &all[i]
		}
	}
	return last, nil
}

func (c routeCase) passes(msg *service.Message) (bool, error) {
	if c.check == nil {
		return true, nil
	}
	result, err := msg.BloblangQuery(c.check)
	if err != nil {
		return false, err
	}
	if result != nil {
		value, _ := result.AsStructured()
		if passes, isBool := value.(bool); isBool {
			return passes, nil
		}
	}
	return false, errors.New("its result is neither true nor false")
}

// consecutiveGroups is nil unless c is group_by_value. It groups only neighbours, as
// a change that joined an earlier group would overtake those between.
func consecutiveGroups(c engine.Component) engine.Process {
	text, _ := c.Config["value"].(string)
	if c.Name != "group_by_value" {
		return nil
	}
	expression, parseErr := service.NewInterpolatedString(text)
	return func(_ context.Context, batch service.MessageBatch) (groups []service.MessageBatch, _ error) {
		if parseErr != nil {
			return nil, parseErr
		}
		values, last := batch.InterpolationExecutor(expression), ""
		for i, msg := range batch {
			value, err := values.TryString(i)
			if err != nil {
				msg.SetError(fmt.Errorf("the value to group by failed: %w", err))
			}
			if i == 0 || value != last {
				groups = append(groups, nil)
			}
			groups[len(groups)-1], last = append(groups[len(groups)-1], msg), value
		}
		return groups, nil
	}
}

// unshare is for jq, which changes a parsed body in place, even one that another branch
// of a fan-out is reading.
func unshare(batch service.MessageBatch) {
	for i, msg := range batch {
		if msg.HasStructured() {
			batch[i] = msg.DeepCopy()
		}
	}
}

// workflowFailure finds a failed branch, which a workflow only notes in the message.
func workflowFailure(c engine.Component, msg *service.Message) error {
	path, given := c.Config["meta_path"].(string)
	if !given {
		path = "meta.workflow"
	}
	if path == "" {
		return nil
	}
	value, _ := msg.AsStructured()
	for name := range strings.SplitSeq(path+".failed", ".") {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	if value == nil {
		return nil
	}
	return fmt.Errorf("branches of the workflow failed: %v", value)
}

// passingStatuses are the answers below 500 that say nothing of the message.
var passingStatuses = []int{
	http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired,
	http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests,
}

// isAtFault reports whether msg is known to be why a processor's call failed.
func (g *gate) isAtFault(msg *service.Message, err error) bool {
	status, body := engine.HTTPAnswer(err)
	switch {
	case status == http.StatusBadRequest:
		return httpclient.IsReject(status, body)
	case status != 0:
		return status/100 == 4 && !slices.Contains(passingStatuses, status)
	}
	return isBadURL(err) || errors.Is(err, service.ErrKeyNotFound) || g.cannotInterpolate(msg)
}

func isBadURL(err error) bool {
	failed, ok := errors.AsType[*url.Error](err)
	return ok && failed.Op == "parse"
}

// withoutRedirects returns the fields that make a redirect fail a write. The stock client
// would follow it with a GET that has no body, and take any page there for a success.
func withoutRedirects(c engine.Component) map[string]any {
	verb, _ := c.Config["verb"].(string)
	isClient := c.Kind == engine.Processor && c.Name == "http" || c.Kind == engine.Output && c.Name == "http_client"
	if !isClient || strings.EqualFold(verb, http.MethodGet) || c.Config["follow_redirects"] != nil {
		return nil
	}
	failing, _ := c.Config["drop_on"].([]any)
	successful, _ := c.Config["successful_on"].([]any)
	for status := http.StatusMultipleChoices; status <= http.StatusPermanentRedirect; status++ {
		if !slices.Contains(successful, any(status)) {
			failing = append(slices.Clip(failing), status)
		}
	}
	return map[string]any{"follow_redirects": false, "drop_on": failing}
}

func withRedirectFix(err error) error {
	if status, _ := engine.HTTPAnswer(err); status/100 == 3 {
		return fmt.Errorf("%w; fix: set url to the final address, or list %d in successful_on if it means that the message was taken", err, status)
	}
	return err
}
