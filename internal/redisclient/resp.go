package redisclient

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"strconv"
	"strings"
)

// pieceBytes is how much of a pipeline is written at once. The server starts on it
// while the rest is made, and a batch in flight needs no second copy of its rows.
const pieceBytes = 256 << 10

// Commands writes a pipeline.
type Commands struct {
	// text holds unsent commands, of count in all.
	text          []byte
	unsent, count int
	send          func(text []byte, commands int, isLast bool)
}

// Add adds a command, and returns the index of its reply.
func (c *Commands) Add(args ...string) (reply int) { return c.AddLong(args, nil) }

// AddLong is Add for arguments in two lists.
func (c *Commands) AddLong(start, rest []string) (reply int) {
	if len(c.text) >= pieceBytes {
		c.flush(false)
	}
	c.text = appendArgs(appendArgs(appendLength(c.text, '*', len(start)+len(rest)), start), rest)
	c.unsent++
	c.count++
	return c.count - 1
}

func (c *Commands) flush(isLast bool) {
	c.send(c.text, c.unsent, isLast)
	c.text, c.unsent = c.text[:0], 0
}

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
