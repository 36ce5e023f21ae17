package safety

import (
	"fmt"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/failure"
)

// Refusal is nil unless a component loses changes however they are sent to it. It
// does not look at the component's children.
func Refusal(c engine.Component) error {
	harm, fix := harmOf(c)
	if harm == "" {
		return nil
	}
	return failure.Stopf("%s: %s", nameOf(c), harm).WithFix("%s (or accept the risk with allow_unsafe: true on the input)", fix)
}

func nameOf(c engine.Component) string {
	if c.Label != "" {
		return fmt.Sprintf("%s %s (%s)", c.Path, c.Label, c.Name)
	}
	return fmt.Sprintf("%s (%s)", c.Path, c.Name)
}

func harmOf(c engine.Component) (harm, fix string) {
	const byKey = "remove it, and write to the sink by key so that a duplicate is harmless"
	switch c.Kind + " " + c.Name {
	case "input sequence":
		if join := text(object(c.Config["sharded_join"])["type"]); join != "" && join != "none" {
			return "sharded_join acknowledges changes before they are written, so a crash loses them", "remove sharded_join"
		}
	case "processor dedupe":
		return "dedupe drops the second copy of a change whose first write failed, which loses it", byKey
	case "processor cache":
		if c.Config["operator"] == "add" {
			return "the operator add fails on the second copy of a change whose first write failed, which loses it", "use the operator set"
		}
	case "processor switch":
		if len(c.List) > 0 && isOn(object(c.List[len(c.List)-1])["fallthrough"]) {
			return "fallthrough on the last case drops every message that the case takes", "remove fallthrough there"
		}
	case "output drop_on", "output fallback":
		return "it takes a change away from the sink after one failure, so an outage leaves the sink without it",
			"remove it; the input retries outages, and its dead_letter takes rejected messages"
	case "output subprocess":
		return "it acknowledges a change once it is in the program's pipe, so what the program fails on is lost",
			"run the program in a command processor, which waits for its exit code, with the output drop"
	case "output socket", "output websocket", "output http_server":
		return "it acknowledges a change that the other side has not confirmed, so a broken connection loses it",
			"use an output that gets an answer, such as http_client or kafka_producer"
	case "output sync_response":
		return "it answers a caller, and changes have none", "write to a sink, or use the output drop"
	case "output dynamic":
		return "its outputs can be removed while a change is on its way, and a new one misses what came before",
			"list the outputs in a broker, or give each a stream of its own"
	}
	if c.Kind == engine.Buffer && c.Name != "none" {
		return "a buffer acknowledges changes before they are written, so a crash loses them and a retry reorders them",
			"remove the buffer; the input reads ahead by itself"
	}
	return "", ""
}
