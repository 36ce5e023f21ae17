package mysqlbinlog

import (
	"cmp"
	"errors"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/rows"
)

const (
	maxWorkers    = 4
	firstJobBytes = 16 << 10
	// maxJobText bounds the JSON of a job, which can be hundreds of times its rows.
	maxJobText = 8 * chunkText
	// keptRows is the largest rows event whose buffers are kept for the next.
	keptRows = 4 << 20
)

// encoder turns rows, statements and steps into chunks, which reach the lane in the
// order of the calls. After a failure it sends nothing more, and each call returns that.
//
// Making JSON is most of the stream's work, so on a backlog workers do it, a chunk
// each. They know only plain rows. All else is encoded inline, on the caller's
// goroutine, once the jobs before it are sent.
type encoder struct {
	out     *sender
	planner planner

	// These are the inline chunk, which comes before all jobs.
	decoder rows.Decoder
	batch   change.Batch
	steps   []step

	// jobs is oldest first. The last is being filled, and workers have the others.
	jobs, spare []*job
	// jobBytes is the size of rows that is expected to make a chunk of JSON.
	jobBytes int
}

// planner is the schema history, as the encoder needs it for a label that a plan lacks.
type planner interface {
	plan(t *loggedTable, group binlog.Position, distrust error) error
	unknownTable(name change.Name, group binlog.Position, problem error) error
}

// rowsEvent is a rows event with what its messages need.
type rowsEvent struct {
	table  *loggedTable
	plan   *rows.Plan // the table's, for a worker, which must not read that
	rows   binlog.Rows
	origin change.Origin
	// observer, if set, is shown each row before addRows returns.
	observer observer
}

// addStep adds any step but the start of a rows event.
func (e *encoder) addStep(s step) error {
	if len(e.jobs) == 0 {
		e.addInlineStep(s)
		return e.out.err
	}
	j := e.jobs[len(e.jobs)-1]
	j.steps = append(j.steps, s)
	return e.startIfFull(j)
}

// addRows adds an event with the step that begins it, less the messages that the step counts.
func (e *encoder) addRows(event *rowsEvent, began step) error {
	if began.messages > 0 || event.observer != nil || len(event.rows.Images) > chunkText {
		e.finishJobs()
		e.encodeRows(event, began)
		return e.out.err
	}
	if len(e.jobs) == 0 {
		e.openJob()
	}
	j := e.jobs[len(e.jobs)-1]
	j.add(*event, began)
	return e.startIfFull(j)
}

func (e *encoder) addStatement(origin change.Origin, op change.Op, name change.Name, sql string, effect *change.Effect, number int) {
	e.finishJobs()
	e.batch.SetOrigin(origin)
	e.batch.AddStatement(op, name, sql, effect, number)
}

// addEncoded sends a batch by itself, and then a step. The caller must keep nothing of the batch.
func (e *encoder) addEncoded(batch change.Batch, rejected error, after step) error {
	_ = e.flush() // its failure is kept
	after.follow(&batch)
	c := newChunk(batch, []step{after}, rejected)
	c.ownsText = true
	e.out.send(c)
	return e.out.err
}

// flush sends all that was added. Inside a transaction, the sender holds back the last chunk.
func (e *encoder) flush() error {
	e.finishJobs()
	e.cut(nil)
	return e.out.err
}

// stop sends all that came before a failure, which is good, and nothing after it.
// It returns the encoder's own failure, if that came first.
func (e *encoder) stop(cause error) error {
	_ = e.flush() // its failure is kept
	e.out.release()
	own := e.out.err
	e.out.err = cmp.Or(own, cause)
	return own
}

func (e *encoder) addInlineStep(s step) {
	s.follow(&e.batch)
	e.steps = append(e.steps, s)
	if s.kind != rowsBegan && e.isFull() {
		e.cut(nil)
	}
}

func (e *encoder) isFull() bool { return e.batch.TextSize() >= chunkText || len(e.steps) >= chunkSteps }

// cut sends the inline chunk.
func (e *encoder) cut(rejected error) {
	if e.batch.Len() > 0 || len(e.steps) > 0 {
		e.out.send(takeChunk(&e.batch, e.steps, rejected))
		e.steps = e.steps[:0]
	}
}

// cutInsideEvent is cut for the middle of a rows event, which the next chunk goes on with.
func (e *encoder) cutInsideEvent(rejected error) {
	open := e.steps[len(e.steps)-1]
	open.messages += int32(e.batch.Len()) - open.index
	e.cut(rejected)
	e.addInlineStep(open)
}

func (e *encoder) encodeRows(event *rowsEvent, began step) {
	e.addInlineStep(began)
	e.batch.SetOrigin(event.origin)
	delivered := int(began.messages)
	err := e.decoder.Start(event.table.plan, event.rows)
	for number := 0; err == nil && e.out.err == nil && e.decoder.More(); number++ {
		var c *rows.Change
		c, err = e.decoder.Next()
		if err != nil {
			c, err = e.retryRow(event.table, began.position, err)
		}
		if err != nil || c.History {
			continue
		}
		if event.observer != nil {
			event.observer.observeRow(event.table.name, *c)
		}
		delivered = e.encodeRow(c, number, delivered)
	}
	if len(event.rows.Images) > keptRows {
		e.decoder = rows.Decoder{}
	}
	if err != nil {
		_ = e.stop(explainRows(event.origin, err)) // either failure is kept
	}
}

// retryRow asks for a label that the plan lacks. The server can name one once a row has it.
func (e *encoder) retryRow(t *loggedTable, group binlog.Position, problem error) (*rows.Change, error) {
	if !errors.Is(problem, rows.ErrUnsureLabel) {
		return nil, problem
	}
	if err := e.planner.plan(t, group, problem); err != nil {
		return nil, err
	}
	e.decoder.Replan(t.plan)
	c, err := e.decoder.Next()
	if errors.Is(err, rows.ErrUnsureLabel) {
		err = e.planner.unknownTable(t.name, group, err)
	}
	return c, err
}

// encodeRow leaves out messages that an earlier run delivered, and returns how many more
// there are. No message comes before those, so they are at the batch's start.
func (e *encoder) encodeRow(c *rows.Change, number, delivered int) int {
	if c.Rejected != nil {
		return e.encodeRejected(c, number, delivered)
	}
	if e.isFull() {
		e.cutInsideEvent(nil)
		e.out.release() // this row follows, so that chunk does not end the transaction
	}
	e.batch.AddRow(c.Op, c.Before, c.After, number)
	if delivered == 0 {
		return 0
	}
	left := max(delivered-e.batch.Len(), 0)
	e.batch.DropFirst(delivered)
	return left
}

// encodeRejected sends each message of a row by itself, for the lane to reject in order.
func (e *encoder) encodeRejected(c *rows.Change, number, delivered int) int {
	e.cutInsideEvent(nil)
	messages := 1
	for i := 0; i < messages; i++ {
		e.batch.AddRow(c.Op, c.Before, c.After, number)
		messages = e.batch.Len()
		e.batch.DropFunc(func(other int) bool { return other != i || i < delivered })
		if e.batch.Len() > 0 {
			e.cutInsideEvent(c.Rejected)
		}
	}
	return max(delivered-messages, 0)
}

func explainRows(origin change.Origin, err error) error {
	if !errors.Is(err, rows.ErrDamaged) {
		return err
	}
	file, offset := origin.Position.Parts()
	return binlog.Damaged(binlog.Position{File: file, Offset: offset}, "a rows event cannot be read: %v", err)
}

func (e *encoder) openJob() {
	if len(e.spare) == 0 {
		e.spare = append(e.spare, &job{isPlain: make(chan bool, 1)})
	}
	j := e.spare[len(e.spare)-1]
	j.events, j.steps, j.raw, j.chunk = j.events[:0], j.steps[:0], j.raw[:0], nil
	e.jobs, e.spare = append(e.jobs, j), e.spare[:len(e.spare)-1]
}

func (e *encoder) startIfFull(j *job) error {
	if len(j.raw) >= cmp.Or(e.jobBytes, firstJobBytes) || len(j.steps) >= chunkSteps {
		go j.run()
		e.openJob()
		e.awaitJobs(maxWorkers)
	}
	return e.out.err
}

// finishJobs puts all jobs into chunks, so that what is added inline comes after them.
func (e *encoder) finishJobs() {
	e.awaitJobs(1)
	e.encodeJobs()
}

// awaitJobs sends the chunks of the oldest jobs, until at most left remain.
func (e *encoder) awaitJobs(left int) {
	for len(e.jobs) > left {
		j := e.jobs[0]
		isPlain := <-j.isPlain
		e.jobBytes = min(max(len(j.raw)*chunkText/(j.chunk.TextSize()+1), 1), chunkText)
		if !isPlain {
			for _, later := range e.jobs[1 : len(e.jobs)-1] {
				<-later.isPlain
			}
			e.encodeJobs()
			return
		}
		e.cut(nil)
		e.out.send(j.chunk)
		e.jobs, e.spare = slices.Delete(e.jobs, 0, 1), append(e.spare, j)
	}
}

// encodeJobs does all jobs inline. No worker may have any of them.
func (e *encoder) encodeJobs() {
	jobs := e.jobs
	e.jobs = e.jobs[:0]
	for _, j := range jobs {
		events := j.events
		for _, s := range j.steps {
			if s.kind != rowsBegan {
				e.addInlineStep(s)
				continue
			}
			e.encodeRows(&events[0], s)
			events = events[1:]
		}
	}
	e.spare = append(e.spare, jobs...)
}

// job is a stretch of the stream that is read and not yet encoded.
type job struct {
	steps []step
	// events has one for each step that begins rows.
	events []rowsEvent
	raw    []byte // holds the events' rows

	// These are the worker's until it sends on isPlain.
	decoder rows.Decoder
	batch   change.Batch
	chunk   *chunk
	isPlain chan bool
}

func (j *job) add(event rowsEvent, began step) {
	for _, part := range [...]*[]byte{&event.rows.Present, &event.rows.PresentAfter, &event.rows.Images} {
		j.raw = append(j.raw, *part...)
		*part = slices.Clip(j.raw[len(j.raw)-len(*part):])
	}
	j.events, j.steps = append(j.events, event), append(j.steps, began)
}

func (j *job) run() {
	j.batch.Claim()
	isPlain, events := true, j.events
	for i := 0; isPlain && i < len(j.steps); i++ {
		j.steps[i].follow(&j.batch)
		if j.steps[i].kind == rowsBegan {
			isPlain, events = j.encodePlain(&events[0]), events[1:]
		}
	}
	j.chunk = takeChunk(&j.batch, j.steps, nil)
	j.isPlain <- isPlain
}

// encodePlain gives up at anything unusual, such as a reject.
func (j *job) encodePlain(event *rowsEvent) bool {
	if j.decoder.Start(event.plan, event.rows) != nil {
		return false
	}
	j.batch.SetOrigin(event.origin)
	for number := 0; j.decoder.More(); number++ {
		c, err := j.decoder.Next()
		if err != nil || c.Rejected != nil || j.batch.TextSize() > maxJobText {
			return false
		}
		if !c.History {
			j.batch.AddRow(c.Op, c.Before, c.After, number)
		}
	}
	return true
}
