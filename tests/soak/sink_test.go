package soak_test

import (
	"math/rand/v2"
	"sync"
	"testing"
	"time"
)

// distance is the round trip to a sink, during which further batches can set out.
const distance = 8 * time.Millisecond

// sink is an output, and a server that tells a checker of each write that it makes.
type sink struct {
	// output is called for each new process, and gives YAML in flow style.
	output func() string
	// mapping stands before the output, if the output needs one.
	mapping string
	// isOwn is set for an output of Sluice's, which overlaps batches.
	isOwn bool

	// The rest are optional.

	temper *temper
	// proxies carry all of the output's connections.
	proxies []proxy
	faults  func(*rig) []fault
	// rows reads back what the server holds.
	rows func() map[int]*row
	// hangUp closes the connections, of which a client keeps as many as it has ever needed.
	hangUp func()
}

type sinkStarter func(t *testing.T, c *checker, random *rand.Rand) sink

type mood int

const (
	healthy mood = iota
	refusing
	// erratic refuses some writes, and makes others but hangs up without an answer.
	erratic
	slow
)

// temper decides what becomes of each write.
type temper struct {
	mu     sync.Mutex // guards all below
	random *rand.Rand
	mood   mood
	// mishaps counts the requests that met another mood than healthy.
	mishaps int
}

func (t *temper) setMood(m mood) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mood, t.mishaps = m, 0
}

func (t *temper) hadMishap() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mishaps > 0
}

// fate is what becomes of one request.
type fate struct {
	// delay differs from one request to the next, so that they overtake each other.
	delay               time.Duration
	refused, unanswered bool
}

func (t *temper) nextFate() fate {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := fate{delay: time.Duration(t.random.Int64N(int64(distance)))}
	switch choice := t.random.IntN(6); {
	case t.mood == refusing || t.mood == erratic && choice == 0:
		f.refused = true
	case t.mood == erratic && choice == 1:
		f.unanswered = true
	case t.mood == slow:
		f.delay *= 50
	default:
		return f
	}
	t.mishaps++
	return f
}
