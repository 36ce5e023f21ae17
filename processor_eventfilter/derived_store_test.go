package eventfilter_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/message"
)

type product struct {
	status      string
	cents, note int
}

func (p product) price() string { return fmt.Sprintf(`"%d.%02d"`, p.cents/100, p.cents%100) }

func (p product) values(id int) string {
	return fmt.Sprintf("%d %q %s %d", id, p.status, p.price(), p.note)
}

// history returns random changes, and the table that they leave.
func history(random *rand.Rand, length int) (*changes, map[int]product) {
	c, table := newChanges(), map[int]product{}
	for c.Len() < length {
		id, newID := random.IntN(12), random.IntN(12)
		old, exists := table[id]
		_, newIDTaken := table[newID]
		next := product{[]string{"a", "b", "c"}[random.IntN(3)], 998 + random.IntN(4), random.IntN(9)}
		switch roll := random.IntN(100); {
		case roll == 0:
			c.AddStatement(change.Truncate, change.Name{Database: "shop", Table: "products"}, "TRUNCATE products", nil, c.Len())
			clear(table)
		case roll < 10:
			c.add(orders, change.Insert, "", `1 "1"`)
		case !exists:
			c.add(products, change.Insert, "", next.values(id))
			table[id] = next
		case roll < 25:
			c.add(products, change.Delete, old.values(id), "")
			delete(table, id)
		default:
			if roll > 35 || newIDTaken {
				newID = id
			}
			c.add(products, change.Update, old.values(id), next.values(newID))
			delete(table, id)
			table[newID] = next
		}
	}
	return c, table
}

type store map[string]string

func (s store) apply(t *testing.T, msg *service.Message) {
	e, err := message.ReadChange(msg)
	require.NoError(t, err)
	switch e.Op {
	case change.Truncate:
		clear(s)
	case change.Delete:
		delete(s, e.Key)
	default:
		s[e.Key] = e.After
	}
}

func versionOf(msg *service.Message) int {
	version, _ := strconv.Atoi(meta(msg, "version"))
	return version
}

func TestADerivedStoreEqualsTheFilteredTable(t *testing.T) {
	conditions := map[string]struct {
		where string
		holds func(product) bool
	}{
		"a":    {`this.status == "a"`, func(p product) bool { return p.status == "a" }},
		"b":    {`this.STATUS.uppercase() == "B" && this.price < 10.01`, func(p product) bool { return p.status == "b" && p.cents < 1001 }},
		"dear": {`this.price >= 10`, func(p product) bool { return p.cents >= 1000 }},
	}
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 7))
		c, table := history(random, 300)
		filtered := func(names ...string) store {
			want := store{}
			for id, p := range table {
				if slices.ContainsFunc(names, func(name string) bool { return conditions[name].holds(p) }) {
					want[fmt.Sprintf(`{"id":%d}`, id)] = `{"price":` + p.price() + "}"
				}
			}
			return want
		}
		names := []string{"a", "b", "dear"}
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		var rules []string
		for _, name := range names {
			rules = append(rules, fmt.Sprintf(
				"{name: %s, tables: [shop.products], where: %q, changed: [price], columns: [price], level: %s, processors: [{call: {}}]}",
				name, conditions[name].where, []string{"batch", "table", "operation"}[random.IntN(3)]))
		}

		// The handlers write to a store each. Rules a and b also share one.
		written := map[string]store{"a": {}, "b": {}, "dear": {}, "shared": {}}
		write := func(stores map[string]store, msg *service.Message) {
			stores[meta(msg, "rule")].apply(t, msg)
			if meta(msg, "rule") != "dear" {
				stores["shared"].apply(t, msg)
			}
		}
		r := c.run()
		if seed%3 == 0 {
			r = c.readBack()
		}
		untilFailure := random.IntN(3000)
		r.onCall = func(batch service.MessageBatch) error {
			for _, msg := range batch {
				untilFailure--
				if untilFailure == 0 {
					return errors.New("down")
				}
				write(written, msg)
			}
			return nil
		}
		r.through(t, filter(rules...))

		output := map[string]store{"a": {}, "b": {}, "dear": {}, "shared": {}}
		for _, msg := range r.out {
			write(output, msg)
		}
		want := map[string]store{"a": filtered("a"), "b": filtered("b"), "dear": filtered("dear"), "shared": filtered("a", "b")}
		require.Equal(t, want, written, "seed %d", seed)
		require.Equal(t, want, output, "seed %d", seed)
		if seed%3 != 0 {
			requireVersionsSuffice(t, r.out, want["shared"])
		}
	}
}

// requireVersionsSuffice feeds a shared store that refuses lower versions, and
// then sends it every delete again, late.
func requireVersionsSuffice(t *testing.T, out service.MessageBatch, want store) {
	got, versions := store{}, map[string]int{}
	late := slices.DeleteFunc(slices.Clone(out), func(msg *service.Message) bool { return meta(msg, "op") != "delete" })
	for i, msg := range slices.Concat(out, late) {
		if meta(msg, "rule") == "dear" {
			continue
		}
		if key := meta(msg, "key"); versionOf(msg) >= versions[key] {
			versions[key] = versionOf(msg)
			got.apply(t, msg)
		} else {
			require.GreaterOrEqual(t, i, len(out), "a version fell")
		}
	}
	require.Equal(t, want, got)
}
