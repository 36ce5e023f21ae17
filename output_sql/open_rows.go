package sqlwriter

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/jsonscan"
)

// openRows are the first rows of a source transaction that is too large for one commit. They
// wait in openTable, where no reader of the copy looks, and the commit that has the
// transaction's end writes them all. So memory is bounded, and nothing is acknowledged
// that a crash could lose.
//
// The parts, joined, are a zstd stream of blocks, each with its length before it as a varint.
// A block is its routes as JSON, and then for each entry the index of its route, its op
// and seven texts. Each of these has its length or value before it as a varint. Later
// releases must read that.
type openRows struct {
	*session
	ledger *ledger
	parts  int64
	// routes are those that the rows have, by their JSON. They are bound before the rows are read.
	routes map[string]*route
}

const (
	blockBytes  = 4 << 20
	partsAtOnce = 8
)

type storedRoute struct {
	Source    change.Name  `json:"source"`
	Target    change.Name  `json:"target"`
	Columns   string       `json:"columns,omitempty"`
	Form      rowForm      `json:"form,omitempty"`
	Shape     *storedShape `json:"shape"`
	IsTyped   bool         `json:"typed,omitempty"`
	HasOwnKey bool         `json:"own_key,omitempty"`
}

var compressor = sync.OnceValue(func() *zstd.Encoder {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20)) // these options are valid
	return encoder
})

func appendText(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// add returns the new count of parts.
func (o *openRows) add(sc *script, entries []entry) int64 {
	parts := o.parts
	for len(entries) > 0 {
		block, count := encodeBlock(entries)
		entries = entries[count:]
		length := compressor().EncodeAll(binary.AppendUvarint(nil, uint64(len(block))), nil)
		for data := compressor().EncodeAll(block, slices.Grow(length, len(block)/4)); len(data) > 0; parts++ {
			size := min(len(data), partBytes)
			sc.add(fmt.Sprintf("INSERT INTO %s VALUES (%s, %d, %s)", o.stateTable(openTable), literal(o.server, o.ledger.name), parts, o.bytesLiteral(data[:size])))
			data = data[size:]
		}
	}
	return parts
}

// encodeBlock takes the first count entries.
func encodeBlock(entries []entry) (block []byte, count int) {
	var routes []storedRoute
	indexes, size := map[*route]int{}, 0
	for ; count < len(entries) && size < blockBytes; count++ {
		e, r := &entries[count], entries[count].route
		if _, isListed := indexes[r]; !isListed {
			indexes[r] = len(routes)
			routes = append(routes, storedRoute{r.source, r.target, r.columns, r.form, storeShape(r.shape), r.isTyped, r.hasOwnKey})
		}
		const positionAndLengths = 64 // about
		size += len(e.key) + len(e.oldKey) + len(e.before) + len(e.after) + len(e.body()) + positionAndLengths
	}
	head, _ := json.Marshal(routes) // it has only text and numbers
	block = appendText(make([]byte, 0, len(head)+size), jsonscan.String(head))
	for i := range count {
		e := &entries[i]
		block = binary.AppendUvarint(binary.AppendUvarint(block, uint64(indexes[e.route])), uint64(e.op))
		leavesKey := ""
		if e.leavesKey {
			leavesKey = "1"
		}
		for _, text := range [...]string{leavesKey, e.key, e.oldKey, e.before, e.after, e.position(), jsonscan.String(e.body())} {
			block = appendText(block, text)
		}
	}
	return block, count
}

var errDamagedRows = errors.New("a block is cut short")

// blockReader keeps its first failure.
type blockReader struct {
	rest []byte
	err  error
}

func (r *blockReader) number(below int) int {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || n >= uint64(below) {
		r.rest, r.err = nil, errDamagedRows
		return 0
	}
	r.rest = r.rest[size:]
	return int(n)
}

func (r *blockReader) text() string {
	size := r.number(len(r.rest))
	if size > len(r.rest) {
		r.rest, r.err = nil, errDamagedRows
		return ""
	}
	text := r.rest[:size]
	r.rest = r.rest[size:]
	return jsonscan.String(text)
}

// decodeBlock takes each route from known, or adds it there. With wantsRows unset it reads only those.
func decodeBlock(block []byte, known map[string]*route, wantsRows bool) (entries []entry, err error) {
	r := blockReader{rest: block}
	var texts []json.RawMessage
	if err := json.Unmarshal([]byte(r.text()), &texts); err != nil {
		return nil, err
	}
	routes := make([]*route, len(texts))
	for i, text := range texts {
		if known[string(text)] == nil {
			var s storedRoute
			if err := json.Unmarshal(text, &s); err != nil || s.Shape == nil {
				return nil, errors.Join(errDamagedRows, err)
			}
			shape := s.Shape.shape()
			known[string(text)] = &route{routeID: routeID{s.Source, s.Target, shape, s.Columns, s.Form}, shape: shape, isTyped: s.IsTyped, hasOwnKey: s.HasOwnKey}
		}
		routes[i] = known[string(text)]
	}
	for wantsRows && len(r.rest) > 0 {
		index, op := r.number(len(routes)), op(r.number(int(opLoad)))
		e := entry{number: earlier, op: op, leavesKey: r.text() != "", key: r.text(), oldKey: r.text(), before: r.text(), after: r.text()}
		if r.err == nil {
			e.route, e.more = routes[index], &more{position: r.text(), body: r.text()}
			entries = append(entries, e)
		}
	}
	return entries, r.err
}

// partReader reads the parts as one stream, a few at a time.
type partReader struct {
	*openRows
	ask  func(sql string) (results, error)
	next int64
	bytes.Buffer
	err error
}

func (p *partReader) Read(to []byte) (int, error) {
	if p.Len() == 0 && p.next < p.parts {
		var answers results
		answers, p.err = p.ask(fmt.Sprintf("SELECT data FROM %s%s AND part >= %d ORDER BY part LIMIT %d", p.stateTable(openTable), p.ledger.where(p.session), p.next, partsAtOnce))
		if p.err != nil {
			return 0, p.err
		}
		for _, row := range answers[0] {
			p.Write(p.server.readBytes(row[0]))
		}
		p.next += partsAtOnce
	}
	return p.Buffer.Read(to)
}

// eachBlock shows visit the blocks in order.
func (o *openRows) eachBlock(ask func(string) (results, error), wantsRows bool, visit func([]entry) error) error {
	parts := &partReader{openRows: o, ask: ask}
	decoder, _ := zstd.NewReader(struct{ io.Reader }{parts}, zstd.WithDecoderConcurrency(1)) // these options are valid
	defer decoder.Close()
	for stream := bufio.NewReader(decoder); ; {
		size, err := binary.ReadUvarint(stream)
		if err == io.EOF { //nolint:errorlint // one that is wrapped is a lost connection's
			return nil
		}
		var block bytes.Buffer
		var entries []entry
		if err == nil {
			block.Grow(int(min(size, 2*blockBytes)) + bytes.MinRead)
			_, err = io.CopyN(&block, stream, int64(size))
		}
		if err == nil {
			entries, err = decodeBlock(block.Bytes(), o.routes, wantsRows)
		}
		if parts.err != nil {
			return parts.err
		}
		if err != nil {
			return failure.Stopf("the rows in %s.%s are damaged: %w", o.stateSchema, openTable, err).WithFix("restore that table from a backup, or load the tables again")
		}
		if err := visit(entries); err != nil {
			return err
		}
	}
}

// prepare binds the routes of the rows that a commit will release. o may be nil.
func (o *openRows) prepare(ctx context.Context, c *commit) error {
	if o == nil || o.parts == 0 || c.isOpen {
		return c.prepare(ctx, c.entries)
	}
	if o.routes == nil {
		o.routes = map[string]*route{}
		if err := o.eachBlock(func(sql string) (results, error) { return o.query(ctx, sql) }, false, func([]entry) error { return nil }); err != nil {
			return err
		}
	}
	var samples []entry
	for _, r := range o.routes {
		samples = append(samples, entry{number: earlier, route: r})
	}
	return c.prepare(ctx, append(samples, c.entries...))
}

// release gives all rows to apply, and removes them. o may be nil.
func (o *openRows) release(sc *script, apply func([]entry) error) error {
	if o == nil || o.parts == 0 {
		return nil
	}
	if err := o.eachBlock(func(sql string) (results, error) { return sc.ask(sql), sc.err }, true, apply); err != nil {
		return err
	}
	o.clear(sc)
	return nil
}

func (o *openRows) clear(sc *script) {
	sc.addSlow("DELETE FROM " + o.stateTable(openTable) + o.ledger.where(o.session))
}
