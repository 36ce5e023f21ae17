package eventfilter_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/message"
)

// built goes before a filter, which then gets messages and not runs.
const built = "{noop: {}}, "

// mixedRules keep some bodies and rewrite others, and rows move between them.
func mixedRules(handler string) string {
	return strings.ReplaceAll(`{change_filter: {rules: [
		{name: a, tables: [shop.products], where: 'this.status == "a"', columns: [price], processors: [HANDLER]},
		{name: b, tables: [shop.products], where: 'this.status == "b" && @table == "products"', processors: [HANDLER]},
		{name: orders, tables: [shop.orders], processors: [HANDLER]}]}}`, "HANDLER", handler)
}

func mixedSubscriptions(handler string) string {
	return strings.ReplaceAll(`{event_subscription: {event_name_fields: [op], subscriptions: [
		{name: new, events: [insert], fields: [after], processors: [HANDLER]},
		{name: all, fields: [position], optional_fields: [before], processors: [HANDLER]}]}}`, "HANDLER", handler)
}

func longHistory() *changes {
	c, _ := history(rand.New(rand.NewPCG(1, 2)), 1500)
	return c
}

func whole(msg *service.Message) string {
	all := map[string]string{}
	_ = msg.MetaWalk(func(name, value string) error {
		all[name] = value
		return nil
	})
	return fmt.Sprint(textOf(msg), all, message.StampOf(msg).Position())
}

func TestEveryFormOfABatchGivesTheSameCopies(t *testing.T) {
	for _, filter := range []string{mixedRules(""), mixedSubscriptions("")} {
		for _, after := range []string{"", `, {mapping: 'root = if this.before == null { [this.after, @rule, @op, @event_name] } else { deleted() }'}`} {
			for _, source := range []func() *run{longHistory().run, longHistory().readBack} {
				reference := source().through(t, built+filter+", {noop: {}}"+after)
				require.Greater(t, len(reference.out), 300)
				require.Equal(t, describe(reference.out, whole), describe(source().through(t, filter+after).out, whole))

				r, i := source(), 0
				r.output, r.onItem = "{items: {}}", func(item *message.Item) {
					want := reference.out[i]
					i++
					require.Equal(t, textOf(want), string(item.Body()))
					require.Equal(t, meta(want, "rule")+meta(want, "event_name"), item.Extra("rule")+item.Extra("event_name"))
					require.EqualValues(t, versionOf(want), item.Version())
					require.Equal(t, partsOf(message.ReadChange(want)), partsOf(item.ReadChange()))
					require.Equal(t, whole(want), whole(item.Message()))
				}
				r.through(t, filter+after)
				require.Equal(t, len(reference.out), i)

				for _, processors := range []string{"", ", processors: [{archive: {format: lines}}]"} {
					r, path := source(), filepath.Join(t.TempDir(), "out")
					r.output = fmt.Sprintf("{file: {path: %q}%s}", path, processors)
					r.through(t, filter+after)
					written, err := os.ReadFile(path)
					require.NoError(t, err)
					require.Equal(t, strings.Join(describe(reference.out, textOf), "\n")+"\n", string(written))
				}

				r = source()
				r.output = "{drop: {}}"
				require.EqualValues(t, len(reference.out), r.through(t, filter+after).counts["output_sent"])
			}
		}
	}
}

func partsOf(e change.Event, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintln(e.Op, e.Table, e.Key, e.OldKey, e.Before, e.After, e.SQL, e.Position(), e.OpSpan, e.BeforeSpan, e.AfterSpan)
}

// A function that is a handler's only step is called directly, and after another step through Benthos.
func TestAFunctionGetsEachCopyOnceThroughRetriesAndSkips(t *testing.T) {
	for _, filter := range []struct {
		config   func(handler string) string
		function string
	}{{mixedRules, "{each_change: {}}"}, {mixedRules, "{all_changes: {}}"}, {mixedSubscriptions, "{each_event: {}}"}} {
		try := func(handler string, failEvery int) (finished, out []string) {
			r, calls := longHistory().run(), 0
			call := func(copies ...string) error {
				calls++
				if failEvery > 0 && calls%failEvery == 0 && calls <= 2*failEvery {
					return sluice.Retry(errors.New("down"))
				}
				isSkipped := slices.ContainsFunc(copies, func(text string) bool { return strings.Contains(text, "log:4:7") })
				if !isSkipped || len(copies) == 1 {
					finished = append(finished, copies...)
				}
				if isSkipped {
					return sluice.Skip(errors.New("unwanted"))
				}
				return nil
			}
			r.onEvent = func(e sluice.Event) error {
				return call(fmt.Sprintln(e.Name, e.Subscription, e.Fields, whole(e.Message)))
			}
			r.onChanges = func(changes []sluice.Change) error {
				var copies []string
				for _, c := range changes {
					copies = append(copies, fmt.Sprint(c))
				}
				return call(copies...)
			}
			r.output, r.onItem = "{items: {}}", func(item *message.Item) { out = append(out, whole(item.Message())) }
			r.through(t, filter.config(handler))
			return finished, out
		}
		wantFinished, wantOut := try("{noop: {}}, "+filter.function, 0)
		require.Greater(t, len(wantFinished), len(wantOut))
		finished, out := try(filter.function, 40)
		require.Equal(t, wantOut, out, filter.function)
		if filter.function == "{all_changes: {}}" { // a shorter batch has other calls, and one that failed is repeated whole
			slices.Sort(wantFinished)
			finished = slices.Compact(slices.Sorted(slices.Values(finished)))
		}
		require.Equal(t, wantFinished, finished, filter.function)
	}
}

func TestAConditionWithACounterSeesMessagesInOrder(t *testing.T) {
	var events, want []string
	for n := 1; n <= 5000; n++ {
		events, want = append(events, fmt.Sprintf(`{"@event_name":"e","n":%d}`, n)), append(want, fmt.Sprintf(`{"n":%d}`, n))
	}
	r := given(events...).through(t, `{event_subscription: {subscriptions: [{filter: 'this.n == counter()'}]}}`)
	require.Equal(t, want, describe(r.out, textOf))
}

func manyOrders() *changes {
	c := newChanges()
	for id := range 5000 {
		c.add(orders, change.Insert, "", fmt.Sprintf(`%d "1"`, id))
	}
	return c
}

func TestAFunctionMayKeepItsChanges(t *testing.T) {
	for _, columns := range []string{"", "columns: [id],"} {
		c, kept, want := manyOrders(), []sluice.Change{}, []string{}
		r := c.run()
		r.output, r.onChanges = "{drop: {}}", func(changes []sluice.Change) error {
			kept, want = append(kept, changes...), append(want, fmt.Sprint(changes[0]))
			return nil
		}
		r.through(t, "{change_filter: {rules: [{"+columns+" processors: [{each_change: {}}]}]}}")
		next := manyOrders()
		c.RecycleIfUnshared()
		next.Take()
		next.Claim() // which wipes the memory that it has been given
		require.Len(t, kept, c.Len())
		for i := range kept {
			require.Equal(t, want[i], fmt.Sprint(kept[i]))
		}
	}
}

func TestARunOfOneTableDoesNotEndWithAShard(t *testing.T) {
	var calls, batches []int
	r := manyOrders().run()
	r.onChanges = func(changes []sluice.Change) error {
		calls = append(calls, len(changes))
		return nil
	}
	r.onCall = func(batch service.MessageBatch) error {
		batches = append(batches, len(batch))
		return nil
	}
	r.through(t, "{change_filter: {rules: [{level: table, where: this.id.abs() >= 0, processors: [{all_changes: {}}]}]}}, {call: {}}")
	require.Equal(t, batches, calls)
}

func TestARuleMayNeedColumnsAfterThoseThatItNames(t *testing.T) {
	after := func(rule string) string {
		r := newChanges().add(products, change.Insert, "", `1 "a" "2.50" 7`).run().through(t, "{change_filter: {rules: [{"+rule+"}]}}")
		require.Len(t, r.out, 1)
		e, _ := message.ReadChange(r.out[0])
		return e.After
	}
	require.JSONEq(t, `{"id":1,"price":"2.50","note":7}`, after("exclude_columns: [status]"))
	require.JSONEq(t, `{"id":1}`, after(`columns: [id], where: 'this.get("note") == 7'`))
}
