package snapshot

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/mysql/server"
)

const (
	// aheadBytes bounds the rows that are selected and not yet encoded.
	aheadBytes = 16 << 20
	// The chunk whose turn it is may always take a block while it has less than
	// ownBytes, so that later ones cannot stop it, and no row is too large.
	ownBytes = 2 << 20
)

// shared is what a Reader's goroutines have in common.
type shared struct {
	ctx      context.Context
	pool     *server.Pool
	limits   Limits
	ceilings ceilings
	spare    spareBlocks
	// held is the bytes in all chunks' blocks.
	held atomic.Int64
	// news tells the Reader that some chunk's state has changed.
	news signal
}

// signal wakes one goroutine, now or at its next wait.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// query says what a chunk selects: the rows with some keys, or else those of a range.
type query struct {
	keys []string
	// The range is after one key, if that is not nil. last is the table's, or nil if that is yet to be found.
	after, last Cursor
	// It ends with upTo, or if probe is set after that many rows, or else at the limit.
	upTo  Cursor
	probe int
	limit int
	// looksSmall spares the server the search for last. If the limit is reached after all, the next chunk looks.
	looksSmall bool
}

// mark is the key of a chunk's row, and how many it has up to there.
type mark struct {
	key  Cursor
	rows int
}

// chunkState is how far a chunk's goroutines have come.
type chunkState struct {
	// first and middle are rows of the chunk, and last is the table's last key.
	first, middle mark
	last          Cursor
	// end is the key with which the chunk ends, once that is known. One that is cut short gets an earlier one.
	end Cursor
	// hasCeiling is set once the latest ceiling is past all that the SELECT sees.
	hasCeiling bool
	// isSelected is set when no more blocks will come. isWhole then tells that the query has no more rows.
	isSelected, isWhole bool
	// isCutOff is set if the SELECT waited too long for memory.
	isCutOff    bool
	rows, bytes int
	// own is the chunk's share of held.
	own int
	err error
}

// chunk is one SELECT, which runs on a goroutine of its own.
type chunk struct {
	*shared
	query
	table *Table
	floor *floor
	// types are those of the result's columns, from before its first block.
	types  []byte
	cancel context.CancelFunc
	// room tells the SELECT that held has fallen.
	room signal

	// These are the Reader's. window has the changes since floor.
	window        window
	expectedBytes int
	isLearnt      bool

	mu                 sync.Mutex // guards all below
	state              chunkState
	blocks             []*block
	hasTurn, isDropped bool
}

func (s *shared) startChunk(t *Table, q query, from *floor) *chunk {
	ctx, cancel := context.WithCancel(s.ctx)
	c := &chunk{shared: s, query: q, table: t, floor: from, cancel: cancel, room: newSignal(), state: chunkState{last: q.last, end: q.upTo}}
	go c.run(ctx)
	return c
}

func (c *chunk) look() chunkState {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state
}

func (c *chunk) update(edit func(*chunkState)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit(&c.state)
	c.news.raise()
}

// take returns the next block if it has come, and the state from before any later one.
func (c *chunk) take() (*block, chunkState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.blocks) == 0 {
		return nil, c.state
	}
	b := c.blocks[0]
	c.blocks[0], c.blocks = nil, c.blocks[1:]
	return b, c.state
}

func (c *chunk) put(b *block) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isDropped {
		c.blocks = append(c.blocks, b)
		c.news.raise()
	}
}

// reserve counts size more bytes, if there is room. The block that they are for has begun bytes already.
func (c *chunk) reserve(size, begun int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isDropped {
		return false
	}
	if c.held.Add(int64(size)) > aheadBytes && (!c.hasTurn || c.state.own-begun >= ownBytes) {
		c.held.Add(-int64(size))
		return false
	}
	c.state.own += size
	return true
}

func (c *chunk) release(b *block) {
	size := b.size
	c.spare.put(b) // first, for the SELECT that gets the room
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isDropped {
		c.state.own -= size
		c.held.Add(-int64(size))
	}
}

func (c *chunk) giveTurn() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hasTurn = true
}

// drop ends the SELECT if it still runs, and frees its rows.
func (c *chunk) drop() {
	c.cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held.Add(-int64(c.state.own))
	c.blocks, c.state.own, c.isDropped = nil, 0, true
}

func (c *chunk) run(ctx context.Context) {
	result := &receiver{ctx: ctx, chunk: c, keys: c.table.newDecoder(), stallLeft: MaxStall}
	err := c.pool.Use(ctx, func(conn *server.Conn) error {
		sql, err := c.prepare(ctx, conn)
		if err != nil || sql == "" {
			return err
		}
		result.conn = conn
		return conn.Select(sql, result)
	})
	isCutOff := errors.Is(err, ErrInterrupted)
	if err == nil || isCutOff {
		err = result.handOver()
	}
	c.update(func(s *chunkState) {
		s.isSelected, s.isCutOff, s.rows, s.bytes = true, isCutOff, result.rows, result.bytes
		if marks := result.marks; len(marks) > 0 {
			s.first, s.middle = marks[0], marks[len(marks)/2]
		}
		s.isWhole = !isCutOff && s.rows < c.limit || c.keys != nil && s.rows == len(c.keys)
		switch {
		case err != nil:
			s.err = err
		case !s.isWhole && s.rows == 0:
			s.end = c.after
		case !s.isWhole:
			s.end = result.marks[len(result.marks)-1].key
		case s.end == nil:
			s.end = s.last
		}
	})
}

// prepare finds the bounds that the query lacks. Its SQL is empty for an empty table.
func (c *chunk) prepare(ctx context.Context, conn *server.Conn) (sql string, err error) {
	if err := c.floor.await(ctx, conn); err != nil {
		return "", err
	}
	if err := c.table.fit(conn); err != nil {
		return "", err
	}
	last, end := c.last, c.upTo
	switch {
	case c.keys != nil:
		return c.table.matching(c.keys), nil
	case c.looksSmall:
		return c.table.walk(nil, false, c.limit), nil
	case last == nil:
		last, err = c.table.lastKey(conn)
	case c.probe > 0:
		end, err = c.table.keyAfter(conn, c.after, last, c.probe)
	}
	if err != nil || last == nil {
		return "", err
	}
	c.update(func(s *chunkState) { s.last, s.end = last, end })
	if end == nil {
		end = last
	}
	return c.table.between(c.after, end, c.limit), nil
}

func (c *chunk) findCeiling() {
	err := c.ceilings.raise(c.ctx, c.pool)
	c.update(func(s *chunkState) {
		s.hasCeiling = err == nil
		if err != nil {
			s.err = err
		}
	})
}
