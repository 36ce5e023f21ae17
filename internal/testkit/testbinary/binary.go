// Package testbinary runs the real `connect` binary for tests and benchmarks.
package testbinary

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// Patience is how long a test waits for something that should happen.
const Patience = 90 * time.Second

// Root is the repository's top directory.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// build leaves the binary in the repository, where `go build` can see that it
// is up to date. SLUICE_BINARY names one that is built already.
var build = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("SLUICE_BINARY"); path != "" {
		return path, nil
	}
	path := filepath.Join(Root(), "connect")
	cmd := exec.Command("go", "build", "-o", path, "./cmd/connect")
	cmd.Dir = Root()
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return path, nil
})

// Example returns the text of a file in config/. Tests run a copy, since a run
// leaves a trail beside its config.
func Example(tb testing.TB, name string) string {
	text, err := os.ReadFile(filepath.Join(Root(), "config", name))
	require.NoError(tb, err)
	return string(text)
}

// Path returns the binary, built once for the package's tests.
func Path(tb testing.TB) string {
	tb.Helper()
	path, err := build()
	require.NoError(tb, err)
	return path
}

// Pipeline is a config in a working directory of its own, so that its default
// checkpoint lasts from one run to the next.
type Pipeline struct {
	Dir string
	Env []string
	// Stdout, if set, takes the output in place of Process.Stdout.
	Stdout io.Writer
	// Binary, if set, runs in place of the repository's `connect`.
	Binary string

	tb testing.TB
	// stateHome keeps the trails of checkpoints out of the user's own.
	stateHome string
}

// ConfigFile is the config's name in Pipeline.Dir.
const ConfigFile = "config.yaml"

// New writes a config, made as by fmt.Sprintf.
func New(tb testing.TB, format string, args ...any) *Pipeline {
	tb.Helper()
	p := &Pipeline{Dir: tb.TempDir(), tb: tb}
	p.stateHome = tb.TempDir()
	p.Configure(format, args...)
	return p
}

// Configure replaces the config. HTTP is off unless the config has an `http` section.
func (p *Pipeline) Configure(format string, args ...any) {
	p.tb.Helper()
	config := fmt.Sprintf(format, args...)
	if !strings.Contains("\n"+config, "\nhttp:") {
		config += "\nhttp: {enabled: false}\n"
	}
	p.WriteFile(ConfigFile, config)
}

// WriteFile writes a file in Dir, and makes its folder if need be.
func (p *Pipeline) WriteFile(name, content string) {
	p.tb.Helper()
	path := filepath.Join(p.Dir, name)
	require.NoError(p.tb, os.MkdirAll(filepath.Dir(path), 0o750))
	require.NoError(p.tb, os.WriteFile(path, []byte(content), 0o600))
}

// Start starts `connect run` on the config.
func (p *Pipeline) Start() *Process { return p.Command("run", ConfigFile) }

// Command starts `connect` with any arguments. The test's end kills it.
func (p *Pipeline) Command(args ...string) *Process {
	p.tb.Helper()
	binary := p.Binary
	if binary == "" {
		binary = Path(p.tb)
	}
	process := &Process{cmd: exec.Command(binary, args...), tb: p.tb, exited: make(chan struct{})}
	cmd := process.cmd
	cmd.Dir, cmd.Env = p.Dir, slices.Concat(os.Environ(), []string{"XDG_STATE_HOME=" + p.stateHome}, p.Env)
	cmd.Stdout, cmd.Stderr = &process.stdout, &process.stderr
	if p.Stdout != nil {
		cmd.Stdout = p.Stdout
	}
	testserver.DieWithTests(cmd)
	require.NoError(p.tb, cmd.Start())
	go func() {
		_ = cmd.Wait()
		close(process.exited)
	}()
	p.tb.Cleanup(process.Kill)
	return process
}

type buffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// Process is one run of the binary.
type Process struct {
	cmd            *exec.Cmd
	tb             testing.TB
	stdout, stderr buffer
	exited         chan struct{}
}

// Stdout is the output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Lines are the complete lines of output so far.
func (p *Process) Lines() []string {
	lines := strings.Split(p.Stdout(), "\n")
	return lines[:len(lines)-1]
}

// Log is both streams, since commands print to stdout.
func (p *Process) Log() string { return p.stderr.String() + p.Stdout() }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Await waits for a condition, and fails with the log if the process ends or
// Patience runs out first.
func (p *Process) Await(what string, condition func() bool) {
	p.tb.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(10 * time.Millisecond) {
		over := p.Exited() || time.Now().After(deadline)
		if condition() {
			return
		}
		if over {
			p.tb.Fatalf("never saw %s (exited: %v); log:\n%s", what, p.Exited(), p.logTail())
		}
	}
}

func (p *Process) logTail() string {
	tail := func(text string) string { return text[max(0, len(text)-4000):] }
	return tail(p.stderr.String()) + tail(p.Stdout())
}

// AwaitLog waits until the log holds text.
func (p *Process) AwaitLog(text string) {
	p.tb.Helper()
	p.Await(fmt.Sprintf("%q in the log", text), func() bool { return strings.Contains(p.Log(), text) })
}

// AwaitReady waits until the input has stored its first position.
func (p *Process) AwaitReady() *Process {
	p.tb.Helper()
	p.Await("a ready input", func() bool { return strings.Contains(p.Log(), "Input type ") })
	return p
}

// AwaitLines waits for at least count lines of output, and returns them all.
func (p *Process) AwaitLines(count int) []string {
	p.tb.Helper()
	p.Await(fmt.Sprintf("%d lines", count), func() bool { return strings.Count(p.Stdout(), "\n") >= count })
	return p.Lines()
}

// Wait returns the exit code.
func (p *Process) Wait() int {
	p.tb.Helper()
	select {
	case <-p.exited:
	case <-time.After(5 * Patience):
		p.tb.Fatalf("still running; log:\n%s", p.logTail())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Succeeds waits for exit code 0.
func (p *Process) Succeeds() *Process {
	p.tb.Helper()
	require.Zero(p.tb, p.Wait(), p.logTail())
	return p
}

// FailsWith waits for another exit code, and a log that holds each text.
func (p *Process) FailsWith(texts ...string) *Process {
	p.tb.Helper()
	p.Await("an exit", p.Exited)
	require.NotZero(p.tb, p.Wait(), p.logTail())
	for _, text := range texts {
		require.True(p.tb, strings.Contains(p.Log(), text), "no %q in:\n%s", text, p.logTail())
	}
	return p
}

// Pid is the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends sig. On Linux it waits for SIGSTOP to take hold: until one thread has
// been scheduled to take the signal, the others run on.
func (p *Process) Signal(sig syscall.Signal) {
	_ = p.cmd.Process.Signal(sig)
	for sig == syscall.SIGSTOP && !p.Exited() {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid()))
		if err != nil || bytes.Contains(status, []byte("State:\tT")) {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// Stop sends SIGTERM and waits for exit code 0.
func (p *Process) Stop() *Process {
	p.tb.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Succeeds()
}

// Kill is kill -9.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// CPU is the processor time of a process that has ended.
func (p *Process) CPU() time.Duration {
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}

// WatchRSS follows the peak resident memory, in MB, and returns it once the
// process has ended.
func (p *Process) WatchRSS() (peak func() float64) { return WatchRSS(p.cmd.Process.Pid, p.exited) }

// WatchRSS is Process.WatchRSS for any process. It needs Linux's /proc: rusage
// would count the test's own memory, which the child has until it calls exec.
func WatchRSS(pid int, exited <-chan struct{}) (peak func() float64) {
	result := make(chan float64, 1)
	go func() {
		var kilobytes float64
		for {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			if _, value, found := strings.Cut(string(status), "VmHWM:"); found {
				_, _ = fmt.Sscan(value, &kilobytes)
			}
			select {
			case <-time.After(20 * time.Millisecond):
			case <-exited:
				result <- kilobytes * 1024 / 1e6
				return
			}
		}
	}()
	return sync.OnceValue(func() float64 { return <-result })
}
