// Package testserver starts real servers for tests, on free loopback ports.
//
// A test whose server is not installed is skipped, or fails when
// SLUICE_REQUIRE_SERVERS is set. scripts/install-servers installs them.
package testserver

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
)

const (
	startTimeout = 2 * time.Minute
	nobody       = 65534 // the id of that account and its group
)

// InstallDir is where scripts/install-servers puts what Debian does not have.
func InstallDir() string {
	if dir := os.Getenv("SLUICE_SERVERS"); dir != "" {
		return dir
	}
	home, _ := os.UserHomeDir()
	return filepath.Join(home, ".cache", "sluice-servers")
}

// Program returns the first of the names or paths that can be run, and
// otherwise ends the test.
func Program(tb testing.TB, candidates ...string) string {
	tb.Helper()
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	if os.Getenv("SLUICE_REQUIRE_SERVERS") != "" {
		tb.Fatalf("%s is not installed: run scripts/install-servers", candidates[0])
	}
	tb.Skipf("%s is not installed", candidates[0])
	return ""
}

// FreePort reserves a loopback port for as long as this process lives, so that a
// server can start late or restart without another test's taking its place. The
// ports lie below those that the system hands out, and a lock file shares them
// among test processes.
func FreePort(tb testing.TB) int {
	tb.Helper()
	const first, count = 20000, 10000
	dir := filepath.Join(InstallDir(), "ports")
	require.NoError(tb, os.MkdirAll(dir, 0o750))
	for port := first; port < first+count; port++ {
		lock := flock.New(filepath.Join(dir, strconv.Itoa(port)))
		if locked, err := lock.TryLock(); !locked {
			require.NoError(tb, err)
			continue
		}
		if listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			reservedPorts.Store(port, lock)
			require.NoError(tb, listener.Close())
			return port
		}
		require.NoError(tb, lock.Close())
	}
	tb.Fatal("no port is free")
	return 0
}

// reservedPorts keeps the lock files from being closed as garbage.
var reservedPorts sync.Map

// Process is a server that a test can stop and start again.
type Process struct {
	Path    string
	Args    []string
	Env     []string // added to the test's own
	LogPath string
	// Probe returns nil once the server answers.
	Probe func() error

	stopSignal syscall.Signal  // SIGTERM if zero
	forks      bool            // its children must crash with it
	prepare    func(*exec.Cmd) // may be nil

	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs the server and waits until it answers.
func (p *Process) Start(tb testing.TB) {
	tb.Helper()
	log, err := os.OpenFile(p.LogPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	require.NoError(tb, err)
	defer log.Close()

	cmd := exec.Command(p.Path, p.Args...)
	cmd.Env = append(os.Environ(), p.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	DieWithTests(cmd)
	if p.prepare != nil {
		p.prepare(cmd)
	}
	require.NoError(tb, cmd.Start())
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()

	if err := p.awaitAnswer(); err != nil {
		p.Kill()
		text, _ := os.ReadFile(p.LogPath)
		tb.Fatalf("%s did not start: %v\n%s", p.Path, err, text)
	}
}

func (p *Process) awaitAnswer() error {
	deadline := time.After(startTimeout)
	for {
		err := p.Probe()
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return fmt.Errorf("it exited: %w", err)
		case <-deadline:
			return err
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Signal sends sig to the server.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// CPU is the processor time that the server has used, without its children's. It needs Linux's /proc.
func (p *Process) CPU(tb testing.TB) time.Duration {
	tb.Helper()
	const tick = 10 * time.Millisecond
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	require.NoError(tb, err)
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	var user, system time.Duration
	_, err = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	require.NoError(tb, err)
	return (user + system) * tick
}

// Stop shuts the server down cleanly.
func (p *Process) Stop() { p.end(cmp.Or(p.stopSignal, syscall.SIGTERM)) }

// Kill ends the server as a crash would.
func (p *Process) Kill() {
	if p.forks && p.cmd != nil {
		killChildren(p.cmd.Process)
	}
	p.end(syscall.SIGKILL)
}

func (p *Process) end(sig syscall.Signal) {
	if p.cmd != nil {
		p.Signal(sig)
		<-p.exited
	}
}
