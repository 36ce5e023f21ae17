package testbench

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	_ "github.com/sluice/sluice" // the components, for GoAPI
	"github.com/sluice/sluice/internal/testkit/testbinary"
)

// Interface is a way that users run a config. It names the contender.
type Interface string

const (
	// Binary is `connect run`.
	Binary Interface = "sluice"
	// GoAPI is a program that builds the stream itself, from the same config.
	GoAPI Interface = "sluice-go"
	// GoFunction is GoAPI with a function that prints each message, in place of the output.
	GoFunction Interface = "sluice-go-func"
)

// Interfaces are those that do the same work.
var Interfaces = []Interface{Binary, GoAPI}

// NoDelay is the binary behind a distant sink's proxy, with the delay taken out. It shows how
// much of the loss is the proxy's use of the cores.
const NoDelay = "no-delay"

// ToStdout writes a batch at once, as the peers' buffers do.
const ToStdout = "output: {stdout: {}, processors: [{archive: {format: lines}}]}"

// Command runs a pipeline, for Measure.
func (i Interface) Command(tb testing.TB, p *testbinary.Pipeline) *exec.Cmd {
	tb.Helper()
	cmd := Peer(string(GoAPI), string(i))
	if i == Binary {
		cmd = exec.Command(testbinary.Path(tb), "run", testbinary.ConfigFile)
	}
	// With the traces of an earlier run, a new directory would look like a lost checkpoint.
	cmd.Dir, cmd.Env = p.Dir, append(cmd.Environ(), "XDG_STATE_HOME="+filepath.Join(p.Dir, "home"))
	return cmd
}

func runStream(args []string) error {
	text, err := os.ReadFile(testbinary.ConfigFile)
	if err != nil {
		return err
	}
	var config struct {
		Input, Output yaml.Node
		Pipeline      struct {
			Threads    int
			Processors []yaml.Node
		}
	}
	if err := yaml.Unmarshal(text, &config); err != nil {
		return err
	}
	builder := service.NewStreamBuilder()
	add := func(to func(string) error, component *yaml.Node) error {
		text, err := yaml.Marshal(component)
		return errors.Join(err, to(string(text)))
	}
	// Run returns nil after a stop, which only the log tells of.
	var errorLog bytes.Buffer
	builder.SetLogger(slog.New(slog.NewTextHandler(&errorLog, &slog.HandlerOptions{Level: slog.LevelError})))
	err = add(builder.AddInputYAML, &config.Input)
	for i := range config.Pipeline.Processors {
		err = errors.Join(err, add(builder.AddProcessorYAML, &config.Pipeline.Processors[i]))
	}
	if config.Pipeline.Threads != 0 {
		builder.SetThreads(config.Pipeline.Threads)
	}
	if Interface(args[0]) == GoFunction {
		err = errors.Join(err, builder.AddBatchConsumerFunc(printer()))
	} else {
		err = errors.Join(err, add(builder.AddOutputYAML, &config.Output))
	}
	if err != nil {
		return err
	}
	stream, err := builder.Build()
	if err != nil {
		return err
	}
	if err := stream.Run(context.Background()); err != nil || !bytes.Contains(errorLog.Bytes(), []byte("Stopped: ")) {
		return err
	}
	return errors.New(errorLog.String())
}

func printer() service.MessageBatchHandlerFunc {
	var mu sync.Mutex
	out := bufio.NewWriterSize(os.Stdout, 256<<10)
	return func(_ context.Context, batch service.MessageBatch) error {
		mu.Lock()
		defer mu.Unlock()
		for _, msg := range batch {
			body, _ := msg.AsBytes()
			_, _ = out.Write(body) // Flush reports a failure
			_ = out.WriteByte('\n')
		}
		return out.Flush()
	}
}
