package gate

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/appendfile"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
)

// The stock file and stdout outputs append the retry of a failed write to what is
// left of it, and nothing that they write is on the disk when its position is stored.
// These stand in for them, with the same fields.

const (
	fieldCodec     = "codec"
	codecWholeFile = "all-bytes"
)

func init() {
	register := func(name string, spec *service.ConfigSpec, build func(conf *service.ParsedConfig, codec, delimiter string) (service.BatchOutput, error)) {
		err := engine.Replacements.RegisterBatchOutput(name, spec.Field(service.NewStringField(fieldCodec).Default("lines")),
			func(conf *service.ParsedConfig, _ *service.Resources) (output service.BatchOutput, _ service.BatchPolicy, maxInFlight int, _ error) {
				codec, _ := conf.FieldString(fieldCodec)
				delimiter, err := delimiterOf(codec)
				if err == nil {
					output, err = build(conf, codec, delimiter)
				}
				return output, service.BatchPolicy{}, 1, err
			})
		if err != nil {
			panic(err)
		}
	}
	register("stdout", service.NewConfigSpec(), func(_ *service.ParsedConfig, _, delimiter string) (service.BatchOutput, error) {
		return stdoutOutput{os.Stdout, appendfile.New(os.Stdout, delimiter)}, nil
	})
	register("file", service.NewConfigSpec().Field(service.NewInterpolatedStringField("path")),
		func(conf *service.ParsedConfig, codec, delimiter string) (service.BatchOutput, error) {
			path, err := conf.FieldInterpolatedString("path")
			return &fileOutput{path: path, delimiter: delimiter, replaces: codec == codecWholeFile}, err
		})
}

func delimiterOf(codec string) (string, error) {
	switch custom, isCustom := strings.CutPrefix(codec, "delim:"); {
	case codec == "lines":
		return "\n", nil
	case codec == "append" || codec == codecWholeFile:
		return "", nil
	case isCustom && custom != "":
		return custom, nil
	}
	return "", fmt.Errorf("%s %q is none of lines, append, %s and delim:TEXT", fieldCodec, codec, codecWholeFile)
}

func bodiesOf(batch service.MessageBatch) [][]byte {
	bodies := make([][]byte, len(batch))
	for i := range batch {
		bodies[i] = message.BodyOf(batch[i])
	}
	return bodies
}

func needsSync(batch service.MessageBatch, writer *appendfile.Writer, file lane.File) {
	if a := message.AttemptOf(batch...); a != nil && writer.IsRegular() {
		a.NeedsSync(file)
	}
}

// stdoutMu keeps the lines of several streams whole.
var stdoutMu sync.Mutex

type stdoutOutput struct {
	file   *os.File
	writer *appendfile.Writer
}

func (stdoutOutput) Connect(context.Context) error { return nil }
func (stdoutOutput) Close(context.Context) error   { return nil }

func (o stdoutOutput) WriteBatch(_ context.Context, batch service.MessageBatch) error {
	needsSync(batch, o.writer, o.file)
	stdoutMu.Lock()
	defer stdoutMu.Unlock()
	return o.writer.Append(bodiesOf(batch))
}

// fileOutput is called for one batch at a time.
type fileOutput struct {
	path      *service.InterpolatedString
	delimiter string
	// replaces is set if each message is the whole of its file.
	replaces bool

	writer   *appendfile.Writer
	openPath string
}

func (*fileOutput) Connect(context.Context) error { return nil }

func (o *fileOutput) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	paths := make([]string, len(batch))
	for i, msg := range batch {
		path, err := o.path.TryString(msg)
		if err != nil {
			return fmt.Errorf("path: %w", err)
		}
		paths[i] = path
	}
	for start, end := 0, 1; start < len(batch); start, end = end, end+1 {
		for !o.replaces && end < len(batch) && paths[end] == paths[start] {
			end++
		}
		if err := o.write(ctx, filepath.Clean(paths[start]), batch[start:end]); err != nil {
			_ = o.Close(ctx) // the operator may move the file to make room
			return err
		}
	}
	return nil
}

func (o *fileOutput) write(ctx context.Context, path string, batch service.MessageBatch) (err error) {
	if o.writer == nil || path != o.openPath || o.replaces {
		flag, mode := os.O_APPEND, fs.FileMode(0o666)
		if o.replaces {
			flag = os.O_TRUNC
		}
		if a := message.AttemptOf(batch...); a != nil && a.Sender == nil {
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
		needsSync(batch, o.writer, appendfile.Path(filepath.Dir(path)))
	}
	needsSync(batch, o.writer, appendfile.Path(path))
	return o.writer.Append(bodiesOf(batch))
}

func (o *fileOutput) Close(context.Context) (err error) {
	if o.writer != nil {
		err, o.writer = o.writer.Close(), nil
	}
	return err
}
