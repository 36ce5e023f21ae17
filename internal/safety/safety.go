// Package safety refuses configs that would deadlock, reorder or lose changes
// behind the user's back.
package safety

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/failure"
)

// Check returns a refusal for each unsafe component of a stream. isOurs tells
// Sluice's components from others.
func Check(components []engine.Component, isOurs func(name string) bool) error {
	var refusals []error
	for _, c := range components {
		if deadLetterPath.MatchString(c.Path) && c.Kind == "output" && c.Name != "drop_on" && !starves(c) {
			continue // written one message at a time
		}
		if harm, fix := judge(c, components, isOurs); harm != "" {
			refusals = append(refusals, failure.Stopf("%s: %s", c.Path, harm).
				WithFix("%s (or accept the risk with allow_unsafe: true on the input)", fix))
		}
	}
	return errors.Join(refusals...)
}

var deadLetterPath = regexp.MustCompile(`\.dead_letter(\.|$)`)

func judge(c engine.Component, stream []engine.Component, isOurs func(string) bool) (harm, fix string) {
	if starves(c) {
		return "batching with no period waits for ever on a batch that is not full, since no more is read until it is acknowledged",
			"remove it, as the input makes batches already, or add a period"
	}
	switch c.Kind {
	case "buffer":
		if c.Name != "none" {
			return "a buffer acknowledges changes before they are written, so a crash loses them and a retry reorders them",
				"remove the buffer; the input reads ahead by itself"
		}
	case "processor":
		return judgeProcessor(c, stream)
	case "output":
		if !isOurs(c.Name) {
			return judgeOutput(c)
		}
	}
	return "", ""
}

func starves(c engine.Component) bool {
	policy := object(c.Config["batching"])
	if c.Kind == "input" && c.Name == "batched" {
		policy = object(c.Config["policy"])
	}
	waitsToFill := number(policy["count"]) > 1 || number(policy["byte_size"]) > 1 || text(policy["check"]) != ""
	return waitsToFill && duration(policy["period"]) == 0
}

func judgeProcessor(c engine.Component, stream []engine.Component) (harm, fix string) {
	switch c.Name {
	case "dedupe":
		return "dedupe drops the second copy of a change whose first write failed, which loses it",
			"remove it, and write to the sink by key so that a duplicate is harmless"
	case "split":
		for _, output := range stream {
			if output.Kind == "output" && !deadLetterPath.MatchString(output.Path) && writesConcurrently(output) {
				return fmt.Sprintf("%s writes the pieces of a split batch at the same time, out of order", output.Path),
					"remove split and set max_batch_count on the input, or set max_in_flight: 1 on that output"
			}
		}
	case "group_by", "group_by_value":
		if c.Name == "group_by" || !dependsOnKeyAlone(text(c.Config["value"])) {
			return "grouping can put two changes of one row in different groups, which are written out of order",
				"use group_by_value on @key, @table, @database, @kafka_key, @kafka_topic or @kafka_partition"
		}
	}
	return "", ""
}

func judgeOutput(c engine.Component) (harm, fix string) {
	const orderedFanOut = "set pattern: fan_out_sequential_fail_fast"
	switch c.Name {
	case "broker":
		if outputs, _ := c.Config["outputs"].([]any); len(outputs) < 2 && number(c.Config["copies"]) < 2 {
			break
		}
		switch text(c.Config["pattern"]) {
		case "", "fan_out", "fan_out_sequential":
			return "this fan-out repeats a failed batch whole and never reports it, so a flaky sink can stall it for good", orderedFanOut
		case "fan_out_fail_fast":
			return "this fan-out reports a failure while another branch still writes, so the resend overtakes that write", orderedFanOut
		}
	case "retry":
		if number(c.Config["max_retries"]) == 0 && duration(object(c.Config["backoff"])["max_elapsed_time"]) == 0 {
			return "retry with no limit repeats a failed batch whole and never reports it, so a flaky sink can stall it for good",
				"remove it; the input retries for ever, in order"
		}
	case "drop_on", "fallback":
		return c.Name + " takes a whole batch from the sink after one failure, with the changes that were never tried",
			"remove it; the input retries outages, and its dead_letter takes rejected messages"
	case "switch":
		return judgeSwitch(c)
	case "http_client":
		// It writes the messages of one batch in turn.
	default:
		if writesConcurrently(c) {
			return "this output may write the messages of one batch at the same time, out of order", "set max_in_flight: 1"
		}
	}
	return "", ""
}

func judgeSwitch(c engine.Component) (harm, fix string) {
	cases, _ := c.Config["cases"].([]any)
	var sinks []string
	shared, byKey := false, true
	for _, entry := range cases {
		sink := sinkOf(object(object(entry)["output"]))
		shared = shared || sink != "" && slices.Contains(sinks, sink)
		sinks = append(sinks, sink)
		byKey = byKey && dependsOnKeyAlone(text(object(entry)["check"]))
	}
	if shared && !byKey {
		return "two cases write to one sink at the same time, so two changes of one row can arrive out of order",
			"use one output with an interpolated address or verb, or check only @key, @table or @database"
	}
	return "", ""
}

// sinkOf names what an output writes to, well enough to see two that share it.
func sinkOf(output map[string]any) string {
	for name, body := range output {
		switch name {
		case "label", "processors", "drop", "reject":
			continue
		case "resource":
			return "resource " + text(body)
		}
		fields := object(body)
		address := text(fields["url"])
		if parsed, err := url.Parse(address); err == nil {
			address = parsed.Host
		}
		return fmt.Sprintf("%s %s %v %v %v", name, address, fields["path"], fields["topic"], fields["target"])
	}
	return ""
}

func writesConcurrently(output engine.Component) bool {
	view, ok := service.GlobalEnvironment().GetOutputConfig(output.Name)
	if !ok || number(output.Config["max_in_flight"]) == 1 {
		return false
	}
	spec, err := view.FormatJSON()
	return err == nil && bytes.Contains(spec, []byte(`"name":"max_in_flight"`))
}

var (
	keyReference = regexp.MustCompile(
		`(@|(this|root)\.|(meta|metadata|json)\(")(key|table|database|kafka_key|kafka_topic|kafka_partition)\b`)
	otherReference = regexp.MustCompile(
		`@|\b(this|root)\b|\b(meta|metadata|json|content|errored|error|batch_index|random_int|counter|count|now|uuid_v4)\(`)
)

// dependsOnKeyAlone reports whether a Bloblang expression gives every change
// of one row the same result.
func dependsOnKeyAlone(expression string) bool {
	return expression == "" ||
		keyReference.MatchString(expression) && !otherReference.MatchString(keyReference.ReplaceAllString(expression, ""))
}

func object(value any) map[string]any {
	fields, _ := value.(map[string]any)
	return fields
}

func text(value any) string {
	s, _ := value.(string)
	return s
}

func number(value any) (n float64) {
	_, _ = fmt.Sscan(fmt.Sprint(value), &n)
	return n
}

func duration(value any) time.Duration {
	d, _ := time.ParseDuration(text(value))
	return d
}
