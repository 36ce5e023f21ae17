package snapshot

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/change"
)

const (
	// turnTime is about how long the stream waits for rows to be sent.
	turnTime   = 200 * time.Millisecond
	maxWorkers = 4
)

// Read sends the current table's next rows, for one turn at most. It returns how many
// keys from Reread it has finished with. Walking a range shows in Progress.
func (r *Reader) Read(to Output) (reread int, err error) {
	t, turn := r.tables[0], time.NewTimer(turnTime)
	defer turn.Stop()
	r.readAhead()
	c := t.chunks[0]
	c.giveTurn()
	r.offerRoom()
	state := c.look()
	r.isStarved = !state.isSelected
	for ; !state.hasCeiling && state.err == nil; state = c.look() {
		if !r.awaitNews(turn) {
			return 0, r.CatchUp()
		}
	}
	if state.err != nil {
		return 0, state.err
	}
	if latest := r.ceilings.latest.Load(); time.Since(latest.asked) < turnTime {
		err = r.stream.ReadTo(latest.position)
	} else {
		err = r.CatchUp()
	}
	if err != nil || !slices.Contains(t.chunks, c) {
		return 0, err
	}
	turn.Reset(turnTime)
	isOver, err := r.sendBlocks(t, c, to, turn)
	if err != nil || !isOver {
		return 0, err
	}
	return r.finishChunk(t, c), nil
}

// awaitNews keeps the connections busy. It reports whether the turn goes on.
func (r *Reader) awaitNews(turn *time.Timer) bool {
	select {
	case <-r.news:
		r.readAhead()
		return true
	case <-turn.C:
		return false
	}
}

// sendBlocks has workers encode blocks, and sends their runs in order. The stream
// stands still meanwhile, so the chunk's window does too.
func (r *Reader) sendBlocks(t *tableRead, c *chunk, to Output, turn *time.Timer) (isOver bool, err error) {
	var jobs []*job
	defer func() {
		for _, j := range jobs {
			<-j.done
		}
	}()
	for isInTime := true; ; {
		var b *block
		var state chunkState
		if isInTime && len(jobs) < maxWorkers {
			b, state = c.take()
		}
		switch {
		case b != nil:
			jobs = append(jobs, r.startJob(c, b, to.FirstRow))
			to.FirstRow += b.Count
		case len(jobs) > 0:
			j := jobs[0]
			jobs = jobs[1:]
			if err := r.sendJob(t, c, j, to); err != nil {
				return false, err
			}
			select {
			case <-turn.C:
				isInTime = false
			case <-r.news:
				r.readAhead()
			default:
			}
		case !isInTime || state.isSelected:
			return state.isSelected, state.err
		default:
			isInTime = r.awaitNews(turn)
		}
	}
}

func (r *Reader) offerRoom() {
	for _, t := range r.tables {
		for _, c := range t.chunks {
			c.room.raise()
		}
	}
}

// job encodes one block.
type job struct {
	block *block
	done  signal

	// These are the worker's until done.
	batch change.Batch
	runs  []Run
	err   error
}

// startWorkers has them last until Close, since a new goroutine would grow its stack for each block.
func (r *Reader) startWorkers() {
	r.work = make(chan func(), maxWorkers)
	for range maxWorkers {
		go func() {
			for work := range r.work {
				work()
			}
		}()
	}
}

func (r *Reader) startJob(c *chunk, b *block, firstRow int) *job {
	if len(r.spareJobs) == 0 {
		r.spareJobs = append(r.spareJobs, &job{done: newSignal()})
	}
	j := r.spareJobs[len(r.spareJobs)-1]
	j.block, r.spareJobs = b, r.spareJobs[:len(r.spareJobs)-1]
	origin := r.origin()
	r.work <- func() { j.run(c, origin, firstRow) }
	return j
}

// run allocates what it writes for each row. Were that done for all jobs on
// one goroutine, their cores would fight over the same lines of cache.
func (j *job) run(c *chunk, origin change.Origin, firstRow int) {
	w := c.newRunWriter(c.table, c.window.edits, origin, &j.batch, Output{FirstRow: firstRow, Send: func(run Run) error {
		j.runs = append(j.runs, run)
		return nil
	}})
	w.maxText *= 2 // since the size of a block's JSON is a guess
	if !j.block.isLarge {
		j.batch.Claim()
	}
	j.err = w.addBlock(c.types, j.block)
	j.done.raise()
}

func (w *runWriter) addBlock(types []byte, b *block) error {
	if err := w.decoder.Columns(types); err != nil {
		return err
	}
	if err := b.decode(w); err != nil {
		return err
	}
	return w.flush()
}

func (r *Reader) sendJob(t *tableRead, c *chunk, j *job, to Output) error {
	<-j.done
	c.release(j.block)
	r.offerRoom()
	runs := j.runs
	j.block, j.runs, r.spareJobs = nil, nil, append(r.spareJobs, j)
	if j.err != nil {
		return j.err
	}
	for _, run := range runs {
		run.IsReread = c.keys != nil
		if !run.IsReread {
			t.progress.After, t.progress.Last = run.Last, c.look().last
		}
		if err := to.Send(run); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) finishChunk(t *tableRead, c *chunk) (reread int) {
	t.frontier() // which sees any gap behind c
	t.chunks = slices.Delete(t.chunks, 0, 1)
	c.drop()
	switch state := c.look(); {
	case c.keys == nil:
		t.progress = state.progress()
		t.delivered++
	case state.isWhole:
		return len(c.keys)
	default:
		t.learn(c, state) // so that fewer are asked for
	}
	return 0
}
