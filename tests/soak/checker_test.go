package soak_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
)

var (
	errSkipped   = errors.New("a change was lost or overtaken")
	errUnwritten = errors.New("the source never held this")
	errStale     = errors.New("sink and source differ")
)

// event is what the sink is sent.
type event struct {
	Op     string `json:"op"`
	Before *row   `json:"before"`
	After  *row   `json:"after"`
}

type entry struct {
	change
	// previous is the change before it in its partition, and replacedBy the next
	// one to its key.
	previous, replacedBy int
}

// checker follows a keyed sink, and holds each event against the source's history.
type checker struct {
	mu sync.Mutex // guards all below
	// history is indexed by the changes' numbers.
	history []entry
	// written and reached have each partition's last change in source and sink. A
	// repeat takes reached back, so that all after it has to come again.
	written, reached []int
	rows             map[int]*row
	events           int
	violation        error
}

func newChecker(partitions int) *checker {
	return &checker{history: make([]entry, 1), written: make([]int, partitions), reached: make([]int, partitions), rows: map[int]*row{}}
}

// expect must come before the source has the changes.
func (c *checker) expect(changes []change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, next := range changes {
		last := &c.written[next.partition(len(c.written))]
		c.history, *last = append(c.history, entry{change: next, previous: *last}), next.n
		if next.before != nil {
			c.history[next.before.N].replacedBy = next.n
		}
	}
}

// awaitSnapshot takes the changes so far to be from before the pipeline's start.
func (c *checker) awaitSnapshot() {
	c.mu.Lock()
	defer c.mu.Unlock()
	copy(c.reached, c.written)
}

func (c *checker) receive(events []event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range events {
		if c.violation != nil || e.Op == "ddl" {
			continue
		}
		c.events++
		if err := c.apply(e); err != nil {
			c.violation = fmt.Errorf("%s from %v to %v: %w", e.Op, e.Before, e.After, err)
		}
	}
}

// find returns the change that an event tells of, or that wrote a snapshot's row.
func (c *checker) find(e event) (entry, bool) {
	n := 0
	if e.After != nil {
		n = e.After.N
	} else if e.Before != nil && e.Before.N > 0 && e.Before.N < len(c.history) {
		n = c.history[e.Before.N].replacedBy
	}
	if n <= 0 || n >= len(c.history) {
		return entry{}, false
	}
	found := c.history[n]
	return found, reflect.DeepEqual(e, event{found.op(), found.before, found.after}) || reflect.DeepEqual(e, event{"snapshot", nil, found.after})
}

func (c *checker) apply(e event) error {
	found, exists := c.find(e)
	if !exists {
		return errUnwritten
	}
	reached, needed := &c.reached[found.partition(len(c.reached))], found.previous
	if e.Op == "snapshot" {
		needed = found.n
	}
	switch {
	case needed > *reached:
		return fmt.Errorf("%w: it follows change %d, and the sink is at %d", errSkipped, needed, *reached)
	case e.Op != "snapshot":
		*reached = found.n
	case found.replacedBy != 0:
		*reached = min(*reached, found.replacedBy-1)
	}
	c.rows[found.id()] = e.After
	if e.After == nil {
		delete(c.rows, found.id())
	}
	return nil
}

// mark returns a test of whether the sink has all that is expected by now.
func (c *checker) mark() (isReached func() bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	goal := slices.Clone(c.written)
	return func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		for i := range goal {
			if c.reached[i] < goal[i] {
				return false
			}
		}
		return true
	}
}

// backlog is how far the sink is behind the source, in changes.
func (c *checker) backlog() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.history) - slices.Min(c.reached)
}

// hasQuietKeys reports whether every key that the load leaves alone has arrived.
func (c *checker) hasQuietKeys() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := 1; id < keyCount; id += 2 {
		if c.rows[id] == nil {
			return false
		}
	}
	return true
}

func (c *checker) empty() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.rows)
}

// progress is the number of events so far, and the first that was wrong.
func (c *checker) progress() (events int, violation error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.events, c.violation
}

// compare holds the sink against the source's rows, key by key.
func (c *checker) compare(source map[int]*row) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range keyCount {
		if !reflect.DeepEqual(c.rows[id], source[id]) {
			return fmt.Errorf("%w: key %d is %v in the sink and %v in the source", errStale, id, c.rows[id], source[id])
		}
	}
	return nil
}
