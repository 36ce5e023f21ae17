package sqlwriter

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sluice/sluice/internal/jsonscan"
)

const (
	// statementBytes is about the size of a statement with many rows.
	statementBytes = 128 << 10
	// packetBytes is about the most that is sent at once.
	packetBytes = 4 << 20
)

// script sends the statements of a transaction, several in each request. The server works
// on one request while the next is written. After a failure it sends nothing more.
type script struct {
	*session
	ctx  context.Context
	text []byte
	// start is where the statement that is being written begins.
	start int
	// answer is nil unless a request is under way.
	answer chan error
	err    error
	// checks are those that hold, or nil if that is not known.
	checks *checks
}

func (s *session) newScript(ctx context.Context) *script {
	return &script{session: s, ctx: ctx, text: s.buffers[0][:0]}
}

func (sc *script) add(statement string) {
	sc.text = append(sc.text, statement...)
	sc.end()
}

// size is that of the statement that is being written.
func (sc *script) size() int { return len(sc.text) - sc.start }

// end follows each statement that is written to text.
func (sc *script) end() {
	if sc.size() > sc.maxPacket {
		sc.fail(unfit{fmt.Errorf("it needs a statement of %d bytes, and the server takes %d; fix: raise max_allowed_packet there", sc.size(), sc.maxPacket)})
		sc.text = sc.text[:sc.start]
		return
	}
	if len(sc.text) > sc.maxPacket {
		last := string(sc.text[sc.start:])
		sc.text = sc.text[:sc.start]
		sc.send()
		sc.text = append(sc.text, last...)
	}
	sc.text = append(sc.text, ';')
	sc.start = len(sc.text)
	if isIdle := sc.answer == nil || len(sc.answer) > 0; isIdle && len(sc.text) >= statementBytes || len(sc.text) >= sc.requestBytes() {
		sc.send()
	}
}

// requestBytes is as little as keeps the server busy for some ten round trips. MySQL frees
// what it has built of a request only at its end, so it works faster on short ones.
func (s *session) requestBytes() int {
	const least, perMicrosecond = 16 << 10, 100
	return int(min(max(s.roundTrip.Microseconds()*perMicrosecond, least), packetBytes))
}

func (sc *script) fail(err error) {
	if sc.err == nil {
		sc.err = err
	}
}

// await waits for the request that is under way. Its failure came first, so it counts.
func (sc *script) await() {
	if sc.answer == nil {
		return
	}
	if err := <-sc.answer; err != nil {
		sc.err = err
	}
	sc.answer = nil
}

func (sc *script) send() {
	sc.request(func(ctx context.Context, sql string) error { return sc.server.exec(ctx, sql) })
}

func (sc *script) request(run func(ctx context.Context, sql string) error) {
	sc.await()
	if sc.err == nil && len(sc.text) > 0 {
		sql, answer := jsonscan.String(sc.text[:len(sc.text)-1]), make(chan error, 1)
		sc.answer = answer
		go func() {
			ctx, cancel := context.WithTimeout(sc.ctx, sc.timeout)
			defer cancel()
			answer <- run(ctx, sql)
		}()
		if cap(sc.text) > 2*packetBytes {
			sc.text = nil // one huge row's memory is not kept
		}
		sc.buffers[0], sc.buffers[1] = sc.buffers[1], sc.text
		sc.text = sc.buffers[0]
	}
	sc.text, sc.start = sc.text[:0], 0
}

// flush runs all that was added.
func (sc *script) flush() error {
	sc.send()
	sc.await()
	return sc.err
}

// ask runs a query after all that was added.
func (sc *script) ask(sql string) (answers results) {
	if sc.flush() == nil {
		answers, sc.err = sc.query(sc.ctx, sql)
	}
	return answers
}

// addSlow runs a statement that may take any time.
func (sc *script) addSlow(statement string) {
	if sc.flush() == nil {
		sc.err = sc.server.exec(sc.ctx, statement)
	}
}

// recover goes on after a failure, with a statement that undoes what came before it.
func (sc *script) recover(rollback string) {
	sc.await()
	sc.text, sc.start, sc.err, sc.checks = sc.text[:0], 0, nil, nil
	sc.add(rollback)
}

// setChecks holds for the next statements, where the account may choose.
func (sc *script) setChecks(on checks) {
	if sc.mayRelax && (sc.checks == nil || *sc.checks != on) {
		sc.checks = &on
		sc.add(sc.server.checksSQL(on))
	}
}

var errCopyEnded = errors.New("the server has ended the COPY")

// copyRows runs a COPY statement, and feeds it the text that next appends, until that reports the end.
func (sc *script) copyRows(statement string, next func(dst []byte) (_ []byte, isLast bool)) {
	reader, writer := io.Pipe()
	sc.text = append(append(sc.text, statement...), ';')
	sc.request(func(ctx context.Context, sql string) error {
		defer reader.CloseWithError(errCopyEnded)
		return sc.server.copyFrom(ctx, sql, reader)
	})
	for isLast := false; sc.answer != nil && sc.err == nil && !isLast; {
		sc.text, isLast = next(sc.text)
		if len(sc.text) >= statementBytes || isLast {
			_, err := writer.Write(sc.text)
			sc.text, isLast = sc.text[:0], isLast || err != nil // the answer says why
		}
	}
	sc.text = sc.text[:0]
	_ = writer.Close() // it cannot fail. After a failure of ours, a rollback undoes the rows
}
