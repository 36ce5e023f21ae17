package redisclient

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"strconv"
	"strings"
	"sync"
)

// Commands is a pipeline in the form in which it is sent.
type Commands struct {
	text  []byte
	count int
}

var spareCommands = sync.Pool{New: func() any { return new(Commands) }}

// NewCommands returns an empty pipeline, which is good until it is sent.
func NewCommands() *Commands { return spareCommands.Get().(*Commands) }

// mostSpareBytes keeps the buffer of one huge row from staying for good.
const mostSpareBytes = 8 << 20

func (c *Commands) recycle() {
	if cap(c.text) <= mostSpareBytes {
		c.text, c.count = c.text[:0], 0
		spareCommands.Put(c)
	}
}

// Add adds a command, and returns the index of its reply.
func (c *Commands) Add(args ...string) (reply int) {
	reply = c.Begin(len(args))
	c.Args(args...)
	return reply
}

// Begin is Add for a command whose arguments follow through Args.
func (c *Commands) Begin(args int) (reply int) {
	c.text = appendLength(c.text, '*', args)
	c.count++
	return c.count - 1
}

// Args adds arguments, and returns their place for Replace.
func (c *Commands) Args(args ...string) (place int) {
	place, c.text = len(c.text), appendArgs(c.text, args)
	return place
}

// Replace overwrites arguments with others of the same lengths.
func (c *Commands) Replace(place int, args ...string) { appendArgs(c.text[:place], args) }

func appendArgs(text []byte, args []string) []byte {
	for _, arg := range args {
		text = append(append(appendLength(text, '$', len(arg)), arg...), '\r', '\n')
	}
	return text
}

func appendLength(text []byte, kind byte, length int) []byte {
	switch {
	case length < 10:
		return append(text, kind, '0'+byte(length), '\r', '\n')
	case length < 100:
		return append(text, kind, '0'+byte(length/10), '0'+byte(length%10), '\r', '\n')
	}
	return append(strconv.AppendInt(append(text, kind), int64(length), 10), '\r', '\n')
}

// Reply is as much of the answer to a command as a writer needs.
type Reply struct {
	// Err is the server's refusal, or the first one in a list.
	Err error
	// Text is a bulk string.
	Text string
	// Numbers has an integer, or those of a list.
	Numbers []int
	// IsList is false for the nil of an aborted transaction.
	IsList bool
}

// refusal is a redis.Error.
type refusal string

func (r refusal) Error() string { return string(r) }
func (refusal) RedisError()     {}

var errNotRESP = errors.New("its answer is not in Redis's protocol")

// deepestList is more than any command of a writer nests.
const deepestList = 4

// read reads one value of RESP2.
func (r *Reply) read(from *bufio.Reader, depth int) error {
	line, err := from.ReadSlice('\n')
	if err != nil {
		return err
	}
	if len(line) < len("+\r\n") || line[len(line)-2] != '\r' {
		return errNotRESP
	}
	kind, rest := line[0], line[1:len(line)-2]
	switch kind {
	case '+':
		return nil
	case '-':
		r.Err = cmp.Or(r.Err, error(refusal(rest)))
		return nil
	}
	number, err := strconv.Atoi(string(rest))
	switch {
	case err != nil:
		return errNotRESP
	case kind == ':':
		r.Numbers = append(r.Numbers, number)
		return nil
	case number == -1 && (kind == '$' || kind == '*'):
		return nil
	case number >= 0 && kind == '$':
		return r.readText(from, number)
	case number >= 0 && kind == '*' && depth < deepestList:
		r.IsList = true
		for ; number > 0 && err == nil; number-- {
			err = r.read(from, depth+1)
		}
		return err
	}
	return errNotRESP
}

func (r *Reply) readText(from *bufio.Reader, length int) error {
	var text strings.Builder // it grows with what comes, whatever length is claimed
	if _, err := io.CopyN(&text, from, int64(length)); err != nil {
		return err
	}
	r.Text = text.String()
	end, err := from.ReadSlice('\n')
	if err == nil && string(end) != "\r\n" {
		return errNotRESP
	}
	return err
}
