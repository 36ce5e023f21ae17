package soak_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
)

const (
	// keyCount bounds the ids. The load touches only even ones, so that nothing
	// but a snapshot can bring the odd ones to a sink.
	keyCount = 1000
	// bulkChanges is the size of the rare large transaction.
	bulkChanges = 800
)

// row is a version of a key. N is the number of the change that wrote it.
type row struct {
	ID   int    `json:"id"`
	N    int    `json:"n"`
	Note string `json:"note"`
}

func rowOf(id, n int) *row {
	return &row{id, n, fmt.Sprintf("杭州 %d %s", n, strings.Repeat("x", 1+n%40))}
}

// change is an insert, an update, a delete or a statement. They are numbered from 1.
type change struct {
	n             int
	before, after *row
	// moves marks a delete and the next insert, which make one change of key.
	moves bool
	// sql is a statement's text, with its number in a comment.
	sql string
}

// isBarrier is true of what all lanes must wait for.
func (c change) isBarrier() bool { return c.sql != "" || c.moves && c.after != nil }

func (c change) op() string {
	switch {
	case strings.HasPrefix(c.sql, "TRUNCATE"):
		return "truncate"
	case c.sql != "":
		return "ddl"
	case c.before == nil:
		return "insert"
	case c.after == nil:
		return "delete"
	}
	return "update"
}

func (c change) id() int {
	return cmp.Or(c.after, c.before, &row{}).ID
}

// partition spreads the even ids over all of count.
func (c change) partition(count int) int { return c.id() / 2 % count }

// asLogged makes one update of each change of key.
func asLogged(changes []change) (logged []change) {
	for _, c := range changes {
		if c.isBarrier() {
			logged[len(logged)-1].after = c.after
		} else {
			logged = append(logged, c)
		}
	}
	return logged
}

// load makes transactions that are valid one after the other.
type load struct {
	random *rand.Rand
	rows   map[int]*row
	count  int
	// alters and truncates add those statements.
	alters, truncates bool
	hasExtra          bool
}

func newLoad(random *rand.Rand) *load { return &load{random: random, rows: map[int]*row{}} }

func (l *load) put(id int) change {
	l.count++
	c := change{n: l.count, before: l.rows[id], after: rowOf(id, l.count)}
	l.rows[id] = c.after
	return c
}

func (l *load) remove(id int) change {
	l.count++
	c := change{n: l.count, before: l.rows[id]}
	delete(l.rows, id)
	return c
}

func (l *load) move(from, to int) []change {
	both := []change{l.remove(from), l.put(to)}
	both[0].moves, both[1].moves = true, true
	return both
}

func (l *load) statement(verb, rest string) change {
	l.count++
	return change{n: l.count, sql: fmt.Sprintf("%s /* %d */ TABLE orders%s", verb, l.count, rest)}
}

func (l *load) truncate() change {
	clear(l.rows)
	return l.statement("TRUNCATE", "")
}

func (l *load) alter() change {
	l.hasExtra = !l.hasExtra
	if l.hasExtra {
		// Under the wrong definition, this column would be taken for n.
		return l.statement("ALTER", " ADD extra INT DEFAULT -1 AFTER id")
	}
	return l.statement("ALTER", " DROP extra")
}

// burst fills many batches at once.
func (l *load) burst() (changes []change) {
	for range 150 {
		changes = append(changes, l.put(l.busyKey()))
	}
	return changes
}

func (l *load) everyKey() (changes []change) {
	for id := range keyCount {
		changes = append(changes, l.put(id))
	}
	return changes
}

// busyKey favours a few keys, which then change several times in one batch.
func (l *load) busyKey() int { return 2 * l.random.IntN(1+l.random.IntN(keyCount/2)) }

func (l *load) transaction() (changes []change) {
	size := 1 + l.random.IntN(8)
	switch choice := l.random.IntN(300); {
	case choice == 0:
		size = bulkChanges
	case choice < 3 && l.alters:
		return []change{l.alter()}
	case choice < 5 && l.truncates:
		return []change{l.truncate()}
	}
	for len(changes) < size {
		switch id, other, choice := l.busyKey(), l.busyKey(), l.random.IntN(10); {
		case l.rows[id] == nil || choice > 2:
			changes = append(changes, l.put(id))
		case l.rows[other] == nil && choice == 0:
			changes = append(changes, l.move(id, other)...)
		default:
			changes = append(changes, l.remove(id))
		}
	}
	return changes
}
