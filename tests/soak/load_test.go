package soak_test

import (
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

// change is an insert, an update or a delete. They are numbered from 1.
type change struct {
	n             int
	before, after *row
	// moves marks a delete that makes one change of key with the next insert.
	moves bool
}

func (c change) op() string {
	switch {
	case c.before == nil:
		return "insert"
	case c.after == nil:
		return "delete"
	}
	return "update"
}

func (c change) id() int {
	if c.after == nil {
		return c.before.ID
	}
	return c.after.ID
}

// partition spreads the even ids over all of count.
func (c change) partition(count int) int { return c.id() / 2 % count }

// load makes transactions that are valid one after the other.
type load struct {
	random *rand.Rand
	rows   map[int]*row
	count  int
}

func newLoad(random *rand.Rand) *load { return &load{random: random, rows: map[int]*row{}} }

func (l *load) put(id int) change {
	l.count++
	c := change{n: l.count, before: l.rows[id], after: rowOf(id, l.count)}
	l.rows[id] = c.after
	return c
}

func (l *load) remove(id int, moves bool) change {
	l.count++
	c := change{n: l.count, before: l.rows[id], moves: moves}
	delete(l.rows, id)
	return c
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
	if l.random.IntN(300) == 0 {
		size = bulkChanges
	}
	for len(changes) < size {
		switch id, other, choice := l.busyKey(), l.busyKey(), l.random.IntN(10); {
		case l.rows[id] == nil || choice > 2:
			changes = append(changes, l.put(id))
		case l.rows[other] == nil && choice == 0:
			changes = append(changes, l.remove(id, true), l.put(other))
		default:
			changes = append(changes, l.remove(id, false))
		}
	}
	return changes
}
