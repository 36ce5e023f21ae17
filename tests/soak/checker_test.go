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

// The ops of a store that is sent no change events. An unset has only the id.
const set, unset = "set", "unset"

// event is what the sink is sent.
type event struct {
	Op     string `json:"op"`
	Before *row   `json:"before"`
	After  *row   `json:"after"`
	SQL    string `json:"sql,omitempty"`
}

func (c change) event() event { return event{c.op(), c.before, c.after, c.sql} }

// order is what a pipeline promises.
type order struct {
	// streams is how many sequences each keep their order: partitions, or eachKey.
	streams int
	// hasBarriers is set if statements arrive, and they and changes of key are in order with all streams.
	hasBarriers bool
}

// eachKey makes a stream of each key.
const eachKey = keyCount

func (o order) streamOf(c change) int {
	if o.streams == eachKey {
		return c.id()
	}
	return c.partition(o.streams)
}

type entry struct {
	change
	// previous is the change before it in its stream, and replacedBy the next
	// one to its key.
	previous, replacedBy int
	// barrier is the last one before it.
	barrier int
	// frontier is set on a barrier, and has each stream's last change before it.
	frontier []int
}

// checker follows a keyed sink, and holds each event against the source's history.
type checker struct {
	order

	mu sync.Mutex // guards all below
	// history is indexed by the changes' numbers.
	history []entry
	// written and reached have each stream's last change in source and sink. A
	// repeat takes reached back, so that all after it has to come again.
	written, reached []int
	// lastBarrier and passed are the same for the barriers.
	lastBarrier, passed int
	// newest is the highest number that has arrived.
	newest int
	// allowsEarly passes over a change that comes before its turn. It has to come again.
	allowsEarly bool
	rows        map[int]*row
	events      int
	violation   error
}

func newChecker(o order) *checker {
	return &checker{order: o, history: make([]entry, 1), written: make([]int, o.streams), reached: make([]int, o.streams), rows: map[int]*row{}}
}

// expect must come before the source has the changes.
func (c *checker) expect(changes []change) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, next := range changes {
		last := &c.written[c.streamOf(next)]
		e := entry{change: next, previous: *last, barrier: c.lastBarrier}
		if c.hasBarriers && next.isBarrier() {
			e.frontier, c.lastBarrier = slices.Clone(c.written), next.n
		}
		if c.hasBarriers || next.sql == "" {
			*last = next.n
		}
		c.history = append(c.history, e)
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
	c.newest = len(c.history) - 1
}

func (c *checker) allowEarly(allows bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.allowsEarly = allows
}

func (c *checker) receive(events []event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range events {
		if c.violation != nil || e.SQL != "" && !c.hasBarriers {
			continue
		}
		c.events++
		if err := c.apply(e); err != nil {
			c.violation = fmt.Errorf("%s %s from %v to %v: %w", e.Op, e.SQL, e.Before, e.After, err)
		}
	}
}

// find returns the change that an event tells of, or that wrote a snapshot's row.
func (c *checker) find(e event) (entry, bool) {
	n := 0
	switch {
	case e.SQL != "":
		_, _ = fmt.Sscanf(e.SQL, "%s /* %d", new(string), &n)
	case e.After != nil:
		n = e.After.N
	case e.Op == unset:
		n = c.findDelete(e.Before.ID)
	case e.Before != nil && e.Before.N > 0 && e.Before.N < len(c.history):
		n = c.history[e.Before.N].replacedBy
	}
	if n <= 0 || n >= len(c.history) {
		return entry{}, false
	}
	found := c.history[n]
	isOfRow := (e.Op == "snapshot" || e.Op == set) && e.Before == nil && reflect.DeepEqual(e.After, found.after)
	return found, e.Op == unset || isOfRow || reflect.DeepEqual(e, found.event())
}

// findDelete returns the key's newest delete that is due or is a repeat, or else its first.
func (c *checker) findDelete(id int) (found int) {
	for n := c.written[id]; n > 0; n = c.history[n].previous {
		if e := c.history[n]; e.after == nil {
			found = n
			if e.previous <= c.reached[id] {
				break
			}
		}
	}
	return found
}

func (c *checker) apply(e event) error {
	found, exists := c.find(e)
	if !exists {
		return errUnwritten
	}
	var err error
	switch {
	case e.Op == "snapshot":
		err = c.takeSnapshotRow(found)
	case e.Op == unset && c.allowsEarly && found.n < c.reached[found.id()]: // it may be early, and no repeat
	default:
		err = c.advance(found)
	}
	if err != nil && !c.allowsEarly {
		return err
	}
	switch {
	case e.Op == "truncate":
		clear(c.rows)
	case e.After != nil:
		c.rows[found.id()] = e.After
	case e.Before != nil:
		delete(c.rows, found.id())
	}
	return nil
}

func (c *checker) advance(e entry) error {
	stream := c.streamOf(e.change)
	if e.previous > c.reached[stream] {
		return fmt.Errorf("%w: it follows change %d, and the sink is at %d", errSkipped, e.previous, c.reached[stream])
	}
	if e.barrier > c.passed {
		return fmt.Errorf("%w: it follows barrier %d, and the sink has passed %d", errSkipped, e.barrier, c.passed)
	}
	for i, n := range e.frontier {
		if n > c.reached[i] {
			return fmt.Errorf("%w: it is a barrier, and change %d has not come", errSkipped, n)
		}
	}
	copy(c.reached, e.frontier)
	c.reached[stream], c.passed, c.newest = e.n, e.barrier, max(c.newest, e.n)
	if e.frontier != nil {
		c.passed = e.n
	}
	return nil
}

func (c *checker) takeSnapshotRow(e entry) error {
	reached := &c.reached[c.streamOf(e.change)]
	if e.n > *reached {
		return fmt.Errorf("%w: it is from change %d, and the sink is at %d", errSkipped, e.n, *reached)
	}
	if e.replacedBy != 0 {
		*reached = min(*reached, e.replacedBy-1)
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
	return len(c.history) - c.newest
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

// compare holds the events that have come against the source's rows.
func (c *checker) compare(source map[int]*row) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return compareRows(c.rows, source)
}

func compareRows(sink, source map[int]*row) error {
	for id := range keyCount {
		if !reflect.DeepEqual(sink[id], source[id]) {
			return fmt.Errorf("%w: key %d is %v in the sink and %v in the source", errStale, id, sink[id], source[id])
		}
	}
	return nil
}
