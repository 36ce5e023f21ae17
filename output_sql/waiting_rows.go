package sqlwriter

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
)

// Changes from a topic are in order only by key, and may come again. So a row can need a
// unique value that another still has, or has by now. Nothing tells which of them is out of
// date, but one of them will change again. Until then the row waits in waitingTable, as a
// block of open rows, and each commit to its table tries it.

// mostWaiting is far more than a reordering gives. That many mean that the table's key is wrong.
const mostWaiting = 1000

// waitingRows are those of the tables in one commit, by id.
type waitingRows struct {
	stored, now map[string]*entry
}

// mayWait reports whether an entry's unique values can be at odds with the table's for a while.
func mayWait(e *entry) bool {
	b := e.route.binding
	return !e.route.isTyped && b != nil && b.key != nil && len(b.table.uniques) > 1
}

func (s *session) waitingIn(target change.Name) string {
	return " FROM " + s.stateTable(waitingTable) + " WHERE id LIKE " + literal(s.server, recordID(target)+"%")
}

// loadWaiting comes after the commit's own routes are bound.
func (c *commit) loadWaiting(ctx context.Context) error {
	c.waiting = waitingRows{stored: map[string]*entry{}}
	seen, routes := map[*table]bool{}, map[string]*route{}
	for i := 0; i < len(c.entries) && !c.isExact; i++ {
		if e := &c.entries[i]; !mayWait(e) || seen[e.route.binding.table] {
			continue
		}
		t := c.entries[i].route.binding.table
		seen[t] = true
		answers, err := c.query(ctx, "SELECT id, data"+c.waitingIn(t.name))
		if err != nil {
			return err
		}
		for _, row := range answers[0] {
			entries, err := decodeBlock(c.server.readBytes(row[1]), routes, true)
			if err != nil || len(entries) != 1 {
				return failure.Stopf("a row of %s.%s is damaged", c.stateSchema, waitingTable).WithFix("restore that table from a backup")
			}
			entries[0].route.isFitted = true // the table has had it before
			if err := c.bind(ctx, entries[0].route); err != nil {
				return err
			}
			c.waiting.stored[row[0]] = &entries[0]
		}
	}
	c.waiting.now = maps.Clone(c.waiting.stored)
	return nil
}

// wait takes an entry's row out of its table, so that its old values are in no other's way.
func (c *commit) wait(sc *script, e *entry) error {
	if len(c.waiting.now) >= mostWaiting {
		return failure.Retryf("%d rows wait for a unique value that another row of %v has", mostWaiting, e.route.binding.table.name).
			WithFix("remove the unique key there that the source does not have")
	}
	old, key := c.keysOf(e)
	c.waiting.now[recordID(e.route.resolved)+checkpoint.Digest(key, e.position())] = e
	for _, key := range []string{cmp.Or(old, key), key} {
		c.fold(sc, []entry{{route: e.route, op: opDelete, key: key, before: key}}, false)
	}
	return nil
}

// retryWaiting comes after the commit's own entries.
func (c *commit) retryWaiting(sc *script) error {
	if len(c.waiting.now) == 0 {
		return nil
	}
	type rowID struct {
		table *table
		key   string
	}
	last := map[rowID]*entry{}
	for i := range c.entries {
		if e := &c.entries[i]; mayWait(e) {
			old, current := c.keysOf(e)
			last[rowID{e.route.binding.table, old}], last[rowID{e.route.binding.table, current}] = e, e
		}
	}
	// Another consumer may have written or replaced one since they were read.
	locked := slices.Concat(slices.Concat(sc.ask("SELECT id FROM " + c.stateTable(waitingTable) + " FOR UPDATE")...)...)
	if sc.err != nil {
		return sc.err
	}
	for id, e := range c.waiting.now {
		_, key := c.keysOf(e)
		newer, wasStored := last[rowID{e.route.binding.table, key}], c.waiting.stored[id] != nil
		var err error
		if (newer == nil || newer == e) && (!wasStored || slices.Contains(locked, id)) {
			err = c.attempt(sc, func() { c.fold(sc, []entry{{route: e.route, op: opUpdate, key: e.key, after: e.after}}, false) })
		}
		switch {
		case err == nil:
			sc.add(c.putSQL(waitingTable, id, nil))
		case c.faultOf(err) != faultConflict:
			return err
		case !wasStored:
			block, _ := encodeBlock([]entry{*e})
			sc.add(c.putSQL(waitingTable, id, block))
			c.log.Warnf("Keeping %s in %s.%s until no other row of %v has its unique values", describeRow(e), c.stateSchema, waitingTable, e.route.resolved)
		}
	}
	return nil
}
