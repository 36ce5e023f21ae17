package binlog

import (
	"bufio"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

// inflater reads MySQL's compressed transactions an event at a time.
type inflater struct {
	framer
	source, inflated *bufio.Reader
	zstd             *zstd.Decoder
}

func (i *inflater) close() {
	if i.zstd != nil {
		i.zstd.Close()
	}
	i.begin()
	i.zstd, i.inflated = nil, nil
}

func (i *inflater) open(payload io.Reader) (events *bufio.Reader, err error) {
	const endMark, compressionField, none, longestHeader = 0, 2, 255, 64
	if i.zstd == nil {
		i.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, err
		}
		i.source, i.inflated = bufio.NewReaderSize(nil, 64<<10), bufio.NewReaderSize(nil, 32<<10)
	}
	i.source.Reset(payload)
	header, _ := i.source.Peek(longestHeader) // a short one shows below
	c := Cursor{Rest: header}
	var compression uint64
	for field := c.Packed(); field != endMark; field = c.Packed() {
		value := Cursor{Rest: c.Take(c.Packed())}
		if field == compressionField {
			compression = value.Packed()
		}
	}
	if c.Short {
		return nil, errCutShort
	}
	_, _ = i.source.Discard(len(header) - len(c.Rest))
	switch compression {
	case 0:
		i.inflated.Reset(i.zstd)
		return i.inflated, i.zstd.Reset(i.source)
	case none:
		return i.source, nil
	}
	return nil, fmt.Errorf("its compression, %d, is not zstd", compression)
}

// addCompressed adds a whole transaction, from its BEGIN to its end.
func (a *Assembler) addCompressed(outer *Event) error {
	events, err := a.inflater.open(outer.payload)
	a.inflater.position = Position{a.group.Start.File, outer.Offset}
	size := 0
	for ended := false; err == nil && !ended; {
		var event *Event
		event, err = a.inflater.readEvent(events)
		if err == nil {
			event.Offset, size = outer.Offset, size+a.inflater.claimedSize()
			ended, err = a.addToGroup(event)
		}
	}
	if size > keptBuffer {
		a.inflater.close() // it has filled a window, which may be 128 MiB
	}
	return err
}
