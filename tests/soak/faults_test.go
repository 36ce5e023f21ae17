package soak_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"
)

// tally counts faults by name.
type tally map[string]int

func (t tally) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(t)) {
		parts = append(parts, fmt.Sprintf("%s: %d", name, t[name]))
	}
	return strings.Join(parts, ", ")
}

// fault is something that a process has to outlive.
type fault struct {
	name string
	// begin returns once the fault has taken hold.
	begin func() (end func())
}

// quickFaults are those that apply to the source and the sink, and are over in a moment.
func (r *rig) quickFaults() []fault {
	cutSource := func() { cut(r.source.proxies) }
	faults := []fault{
		{"SIGSTOP", r.freeze},
		{"cut", func() func() { cutSource(); return cutSource }},
		{"stall", func() func() { silence(r.source.proxies); return cutSource }},
		{"server restart", r.restartServer},
	}
	if r.sink.temper != nil {
		faults = append(faults, fault{"refusing sink", r.upsetSink(refusing)}, fault{"erratic sink", r.upsetSink(erratic)}, fault{"slow sink", r.upsetSink(slow)})
	}
	if r.sink.proxies != nil {
		cutSink := func() { cut(r.sink.proxies) }
		faults = append(faults,
			fault{"sink cut", func() func() { r.awaitOverlap(); cutSink(); return cutSink }},
			fault{"sink stall", func() func() { r.awaitOverlap(); silence(r.sink.proxies); return cutSink }})
	}
	if r.sink.faults != nil {
		faults = append(faults, r.sink.faults(r)...)
	}
	if r.disk != nil {
		faults = append(faults, fault{"full disk", r.fillDisk})
	}
	if r.source.refuseCommits != nil {
		faults = append(faults, fault{"refused commits", r.refuseCommits})
	}
	return faults
}

// slowFaults last until a timeout has run out.
func (r *rig) slowFaults() []fault {
	const pastTimeouts = 4 * time.Second
	return []fault{
		{"half-open", func() func() { silence(r.source.proxies); return func() {} }},
		{"long SIGSTOP", func() func() {
			defer time.Sleep(pastTimeouts)
			return r.freeze()
		}},
	}
}

// suffer runs a fault, with an action in its midst, and waits for the recovery.
func (r *rig) suffer(f fault, meanwhile func()) {
	began := time.Now()
	defer func() {
		if took := time.Since(began); r.t.Failed() || took > 15*time.Second {
			r.t.Logf("%s, after %d kills, took %v", f.name, r.faults["kill -9"], took.Round(time.Second))
		}
	}()
	r.reloadIfLoaded()
	end := f.begin()
	r.linger(300 * time.Millisecond)
	meanwhile()
	end()
	r.awaitDelivery()
	r.awaitCatchUp()
	r.faults[f.name]++
}

func (r *rig) freeze() func() {
	process := r.process
	process.Signal(syscall.SIGSTOP)
	return func() { process.Signal(syscall.SIGCONT) }
}

func cut(proxies []proxy) {
	for _, p := range proxies {
		p.Cut()
	}
}

func silence(proxies []proxy) {
	for _, p := range proxies {
		p.Silence()
	}
}

func (r *rig) restartServer() func() {
	for _, p := range r.source.proxies {
		p.Redirect("")
	}
	r.writing.Lock()
	defer r.writing.Unlock()
	r.source.restart()
	return func() {
		for _, p := range r.source.proxies {
			p.Redirect(p.target)
		}
	}
}

func (r *rig) upsetSink(m mood) func() func() {
	return func() func() {
		r.awaitOverlap()
		r.sink.temper.setMood(m)
		r.await("a write meet the sink's fault", r.sink.temper.hadMishap)
		return func() { r.sink.temper.setMood(healthy) }
	}
}

func (r *rig) fillDisk() func() {
	complaints := func() int { return strings.Count(r.process.Log(), syscall.ENOSPC.Error()) }
	before := complaints()
	r.await("the full disk in the log", func() bool {
		r.disk.fill() // again, since the pipeline may have freed a file
		return complaints() > before
	})
	return r.disk.free
}

func (r *rig) refuseCommits() func() {
	before := r.source.refuseCommits(true)
	r.await("a refused commit", func() bool { return r.source.refuseCommits(true) > before })
	return func() { r.source.refuseCommits(false) }
}
