package snapshot

import (
	"math/big"
	"slices"

	"github.com/sluice/sluice/internal/mysql/schema"
)

const (
	// A table's first chunk finds out how large its rows are. It aims at firstBytes
	// if the server has a guess of that.
	firstBytes, minFirstRows, guessedFirstRows, maxFirstRows = 1 << 20, 4, 1024, 8192
	// chunksEach is how many chunks may be ahead for each connection. Small tables need that many.
	chunksEach = 4
)

// tableRead is a described table, with its chunks that are under way.
type tableRead struct {
	name schema.Name
	// table is nil if there is no such table, or if err says why it cannot be read.
	table *Table
	err   error

	// isStarted is set from the first chunk on. Its changes must then be observed.
	isStarted bool
	// Progress is as of the rows that were sent.
	progress Progress
	// chunks are in the order of delivery. They cover the keys after progress.After with no gap.
	chunks []*chunk
	// incomplete is what Observe has found before the table's turn.
	incomplete []string

	// These are as last seen, and 0 before that. density is the rows for each integer at the start of the key.
	rowBytes int
	density  float64
	// delivered counts chunks, and gaps those that had too many rows to reach their end.
	delivered, gaps int
}

// keepChunks drops all chunks but the first n.
func (t *tableRead) keepChunks(n int) {
	for _, c := range t.chunks[min(n, len(t.chunks)):] {
		c.drop()
	}
	t.chunks = slices.Delete(t.chunks, min(n, len(t.chunks)), len(t.chunks))
}

// reset forgets all that was read of a table whose turn has not come.
func (t *tableRead) reset() {
	t.keepChunks(0)
	t.isStarted, t.incomplete = false, nil
}

// frontier is where the next chunk would start. Its After is nil if that is not known
// yet. It drops the chunks behind one that has left a gap.
func (t *tableRead) frontier() Progress {
	next := t.progress
	for i, c := range t.chunks {
		if c.keys != nil {
			continue
		}
		if i > 0 && t.chunks[i-1].keys == nil && !slices.Equal(c.after, next.After) {
			t.keepChunks(i)
			t.gaps++
			break
		}
		state := c.look()
		next = state.progress()
		t.learn(c, state)
		if state.isCutOff {
			t.keepChunks(i + 1)
			return Progress{Last: next.Last} // another would only wait as well
		}
	}
	return next
}

// progress is the table's once all of a chunk is sent.
func (s chunkState) progress() Progress {
	return Progress{After: s.end, Last: s.last, Walked: (s.end != nil || s.isWhole) && slices.Equal(s.end, s.last)}
}

func (t *tableRead) learn(c *chunk, state chunkState) {
	if !state.isSelected || state.err != nil || c.isLearnt {
		return
	}
	c.isLearnt = true
	if state.rows > 0 {
		t.rowBytes = state.bytes / state.rows
	}
	first, middle, end := state.first, state.middle, mark{state.end, state.rows}
	switch {
	case c.keys != nil || state.isCutOff:
	case t.table.integer(first.key) == nil || end.key == nil || c.upTo != nil && state.rows < c.limit/8:
		t.density = 0 // only a count can tell how far a stretch with no keys goes
	case middle.rows > state.rows/4 && middle.rows < state.rows-state.rows/4:
		// A leap in the keys spoils only one half. Too low a guess would leave a gap, which costs the chunks behind it.
		t.density = max(t.table.density(first, middle), t.table.density(middle, end))
	default:
		t.density = t.table.density(mark{first.key, 0}, end)
	}
}

// density is for keys that start with an integer.
func (t *Table) density(from, to mark) float64 {
	width, _ := new(big.Int).Sub(t.integer(to.key), t.integer(from.key)).Float64()
	return float64(to.rows-from.rows) / max(width, 1)
}

// rowsIn is how many rows are expected to make so many bytes.
func (t *tableRead) rowsIn(bytes int) int {
	switch stored := t.table.storedRowBytes; {
	case t.rowBytes > 0:
		return max(bytes/t.rowBytes, 1)
	case stored > 0:
		return min(max(firstBytes/stored, minFirstRows), maxFirstRows)
	}
	return guessedFirstRows
}

// split gives a query for so many rows an end, so that the next can start beside it. Counting
// rows costs the server a second scan. Integers spare it that, while their spread can be guessed.
func (t *tableRead) split(q *query, maxRows int) {
	const minWidth = 4
	// The limit leaves room for more rows than were guessed or counted.
	limit := min(2*q.limit, maxRows)
	rows := min(q.limit, limit-limit/4)
	q.limit = limit
	from := t.table.integer(q.after)
	if from == nil || t.density == 0 || float64(rows) < minWidth*t.density || t.gaps > 1+t.delivered/8 {
		q.probe = rows
		return
	}
	width, _ := big.NewFloat(float64(rows) / t.density).Int(nil)
	q.upTo = q.last
	if to := from.Add(from, width); to.Cmp(t.table.integer(q.last)) < 0 {
		q.upTo = append(Cursor{to.String()}, q.after[1:]...) // a bound need not be any row's key
	}
}

// load is what the chunks that are under way add up to.
type load struct{ chunks, selecting, bytes int }

func (r *Reader) load() (l load) {
	for _, t := range r.tables {
		for _, c := range t.chunks {
			l.chunks++
			if state := c.look(); state.isSelected {
				l.bytes += state.own
			} else {
				l.selecting, l.bytes = l.selecting+1, l.bytes+max(c.expectedBytes, state.own)
			}
		}
	}
	return l
}

// readAhead starts chunks in the order of their delivery, while there are connections and memory for them.
func (r *Reader) readAhead() {
	// One connection is left for short queries.
	connections := max(r.pool.Size()-1, 1)
	// What a slow sink is given fits in memory, so no SELECT waits for it. A quick one
	// frees memory while the later chunks are still on their way.
	reach := aheadBytes
	if r.isStarved && connections > 1 {
		reach *= 2
	}
	chunkBytes := reach / (max(connections, 4) + 1)
	for i, t := range r.tables {
		if t.table == nil || !t.table.InChunks() {
			continue
		}
		for next := t.frontier(); !next.Walked; next = t.frontier() {
			if len(t.chunks) > 0 && (next.After == nil || t.rowBytes == 0) {
				if next.Last == nil || t.rowBytes == 0 {
					if t.chunks[len(t.chunks)-1].looksSmall {
						break // so the next table need not wait
					}
					r.pool.Fill()
				}
				return
			}
			if i == 0 && t.delivered == chunksEach {
				r.resetLaterTables() // which would hold their memory for long
			}
			q := query{after: next.After, last: next.Last, limit: min(t.rowsIn(chunkBytes), r.limits.ChunkRows)}
			q.looksSmall = q.after == nil && t.table.Estimate < int64(q.limit)
			expected := q.limit * t.rowBytes
			isFirst := i == 0 && len(t.chunks) == 0
			l := r.load()
			isFull := l.selecting >= connections || l.chunks >= chunksEach*connections || l.bytes+expected > reach || len(t.chunks) > connections
			if isFull && !isFirst {
				return
			}
			if connections > 1 && t.rowBytes > 0 && q.after != nil && q.last != nil {
				t.split(&q, r.limits.ChunkRows)
			}
			c := r.startChunk(t.table, q, r.currentFloor())
			c.expectedBytes = expected
			t.chunks, t.isStarted = append(t.chunks, c), true
		}
	}
}

func (r *Reader) resetLaterTables() {
	for _, t := range r.tables[1:] {
		t.reset()
	}
}
