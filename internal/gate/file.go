package gate

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/appendfile"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/mapping"
	"github.com/sluice/sluice/internal/message"
)

// The stock file and stdout outputs append the retry of a failed write to what is
// left of it, and nothing that they write is on the disk when its position is stored.
// These stand in for them, with the same fields.

const (
	fieldCodec     = "codec"
	codecLines     = "lines"
	codecWholeFile = "all-bytes"
)

func isFileOutput(c engine.Component) bool {
	return c.Kind == engine.Output && (c.Name == "stdout" || c.Name == "file")
}

func writesLinesToOneFile(c engine.Component) bool {
	path, _ := c.Config["path"].(string)
	_, varies := mapping.Prefix(path)
	return isFileOutput(c) && !varies && (c.Config[fieldCodec] == nil || c.Config[fieldCodec] == codecLines)
}

func init() {
	register := func(name string, spec *service.ConfigSpec, build func(conf *service.ParsedConfig, codec, delimiter string) (runWriter, error)) {
		err := engine.Replacements.RegisterBatchOutput(name, spec.Field(service.NewStringField(fieldCodec).Default(codecLines)),
			func(conf *service.ParsedConfig, res *service.Resources) (_ service.BatchOutput, _ service.BatchPolicy, maxInFlight int, _ error) {
				output := runOutput{sent: res.Metrics().NewCounter("output_sent")}
				codec, _ := conf.FieldString(fieldCodec)
				delimiter, err := delimiterOf(codec)
				if err == nil {
					output.runWriter, err = build(conf, codec, delimiter)
				}
				NewStage(res)
				return output, service.BatchPolicy{}, 1, err
			})
		if err != nil {
			panic(err)
		}
	}
	register("stdout", service.NewConfigSpec(), func(_ *service.ParsedConfig, _, delimiter string) (runWriter, error) {
		return stdoutOutput{os.Stdout, appendfile.New(os.Stdout, delimiter)}, nil
	})
	register("file", service.NewConfigSpec().Field(service.NewInterpolatedStringField("path")),
		func(conf *service.ParsedConfig, codec, delimiter string) (runWriter, error) {
			text, _ := conf.FieldString("path")
			path, err := conf.FieldInterpolatedString("path")
			return &fileOutput{path: newFilePath(path, text), delimiter: delimiter, replaces: codec == codecWholeFile}, err
		})
}

func delimiterOf(codec string) (string, error) {
	switch custom, isCustom := strings.CutPrefix(codec, "delim:"); {
	case codec == codecLines:
		return "\n", nil
	case codec == "append" || codec == codecWholeFile:
		return "", nil
	case isCustom && custom != "":
		return custom, nil
	}
	return "", fmt.Errorf("%s %q is none of lines, append, %s and delim:TEXT", fieldCodec, codec, codecWholeFile)
}

// runWriter is called for one batch at a time. a is nil behind a stock input.
type runWriter interface {
	writeRuns(ctx context.Context, a *message.Attempt, runs []message.Run) error
	Close(ctx context.Context) error
}

// runOutput opens a batch for a runWriter.
type runOutput struct {
	runWriter
	sent *service.MetricCounter // Benthos's own
}

func (runOutput) Connect(context.Context) error { return nil }

func (o runOutput) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	runs, hidden := message.RunsOf(batch)
	err := o.writeRuns(ctx, message.AttemptOf(batch...), runs)
	if err == nil {
		o.sent.Incr(hidden)
	}
	return err
}

// appendRuns also has the lane put file on the disk.
func appendRuns(a *message.Attempt, runs []message.Run, writer *appendfile.Writer, file lane.File) error {
	if a != nil && writer.IsRegular() {
		a.NeedsSync(file)
	}
	return writer.Append(func(yield func([]byte) bool) {
		for _, run := range runs {
			var lines []byte
			if writer.WritesLines() {
				lines = run.Lines()
			}
			if lines != nil && !yield(lines) {
				return
			}
			for i := 0; lines == nil && i < run.Len(); i++ {
				if !yield(run.Body(i)) {
					return
				}
			}
		}
	})
}

// stdoutMu keeps the lines of several streams whole.
var stdoutMu sync.Mutex

type stdoutOutput struct {
	file   *os.File
	writer *appendfile.Writer
}

func (stdoutOutput) Close(context.Context) error { return nil }

func (o stdoutOutput) writeRuns(_ context.Context, a *message.Attempt, runs []message.Run) error {
	stdoutMu.Lock()
	defer stdoutMu.Unlock()
	return appendRuns(a, runs, o.writer, o.file)
}

type fileOutput struct {
	path      filePath
	delimiter string
	// replaces is set if each message is the whole of its file.
	replaces bool

	writer   *appendfile.Writer
	openPath string
}

func (o *fileOutput) writeRuns(ctx context.Context, a *message.Attempt, runs []message.Run) error {
	destinations, err := o.path.deal(runs)
	if err != nil {
		return err
	}
	for _, to := range destinations {
		for piece := range o.piecesOf(to.runs) {
			if err := o.write(ctx, a, filepath.Clean(to.path), piece); err != nil {
				_ = o.Close(ctx) // the operator may move the file to make room
				return err
			}
		}
	}
	return nil
}

// piecesOf gives what is written at once.
func (o *fileOutput) piecesOf(runs []message.Run) iter.Seq[[]message.Run] {
	return func(yield func([]message.Run) bool) {
		if !o.replaces {
			yield(runs)
			return
		}
		for _, run := range runs {
			for i := range run.Len() {
				if !yield([]message.Run{run.Slice(i, i+1)}) {
					return
				}
			}
		}
	}
}

func (o *fileOutput) write(ctx context.Context, a *message.Attempt, path string, runs []message.Run) (err error) {
	if o.writer == nil || path != o.openPath || o.replaces {
		flag, mode := os.O_APPEND, fs.FileMode(0o666)
		if o.replaces {
			flag = os.O_TRUNC
		}
		if a != nil && a.Sender == nil {
			mode = 0o600 // a dead letter holds the row as it was read, with nothing left out
		}
		if err := o.Close(ctx); err != nil {
			return err
		}
		o.writer, err = appendfile.Open(path, o.delimiter, flag, mode)
		if err != nil {
			return err
		}
		o.openPath = path
		if a != nil && o.writer.IsRegular() {
			a.NeedsSync(appendfile.Path(filepath.Dir(path)))
		}
	}
	return appendRuns(a, runs, o.writer, appendfile.Path(path))
}

func (o *fileOutput) Close(context.Context) (err error) {
	if o.writer != nil {
		err, o.writer = o.writer.Close(), nil
	}
	return err
}
