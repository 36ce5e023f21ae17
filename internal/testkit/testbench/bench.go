// Package testbench measures Sluice beside its peers, each as a process of its
// own. A benchmark is named Job/shape=SHAPE/size=SIZE/by=CONTENDER, and a
// contender whose name starts with "sluice" is ours.
package testbench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// Scale multiplies a benchmark's size by SLUICE_BENCH_SCALE.
func Scale(rows int) int {
	scale, err := strconv.ParseFloat(os.Getenv("SLUICE_BENCH_SCALE"), 64)
	if err != nil {
		return rows
	}
	return max(int(float64(rows)*scale), 1)
}

// isCold is set until a shape's data has been read once. The first reader would
// pay for warming the servers.
var isCold bool

// isSmall is set while a shape runs at its smaller size.
var isSmall bool

// Shape runs a benchmark on so many rows, and then on ten times as many.
func Shape(b *testing.B, name string, rows int, run func(b *testing.B, rows int)) {
	for _, size := range []int{1, 10} {
		b.Run(fmt.Sprintf("shape=%s/size=%d", name, size), func(b *testing.B) {
			isCold, isSmall = true, size == 1
			run(b, Scale(size*rows))
		})
	}
}

// Twins is Shape for data that is also run under other conditions, as shapes whose names end
// in each of suffixes. They follow at once, so a backlog still ends the log. run gets "" first.
func Twins[Data any](b *testing.B, name string, suffixes []string, rows int,
	write func(b *testing.B, rows int) Data, run func(b *testing.B, suffix string, data Data),
) {
	for _, size := range []int{1, 10} {
		var data Data
		isWritten := false
		for _, suffix := range append([]string{""}, suffixes...) {
			b.Run(fmt.Sprintf("shape=%s%s/size=%d", name, suffix, size), func(b *testing.B) {
				if !isWritten {
					isCold, isSmall = true, size == 1
					data, isWritten = write(b, Scale(size*rows)), true
				}
				run(b, suffix, data)
			})
		}
	}
}

// brief is the time below which one run says little, since runs vary by a fifth.
const brief = 2 * time.Second

// Measure runs the command that next gives, and reports its rate, CPU and peak
// memory. Start-up counts. check, which is not timed, must fail the benchmark
// unless the run did all of its work. A brief command at full size is run
// SLUICE_BENCH_RUNS times, for the median times and the highest peak.
func Measure(b *testing.B, rows int, next func() (cmd *exec.Cmd, check func())) {
	b.Helper()
	repeats, _ := strconv.Atoi(os.Getenv("SLUICE_BENCH_RUNS"))
	if isSmall || repeats < 1 {
		repeats = 1
	}
	if isCold {
		isCold = false
		warm(b, next)
	}
	var walls, cpus []time.Duration
	var peak float64
	for len(walls) < b.N || len(walls) < repeats && walls[0] < brief {
		cmd, check := next()
		wall, cpu, rss := runOnce(b, cmd)
		check()
		walls, cpus, peak = append(walls, wall), append(cpus, cpu), max(peak, rss)
	}
	reportRate(b, rows, walls)
	b.ReportMetric(float64(median(cpus).Nanoseconds())/float64(rows), "cpu-ns/row")
	b.ReportMetric(peak, "peak-MB")
}

// MeasureCall is Measure for work that a server does, which has a rate alone. It runs
// once, and must follow a contender that has warmed the servers.
func MeasureCall(b *testing.B, rows int, next func() (run, check func())) {
	b.Helper()
	var walls []time.Duration
	for range b.N {
		run, check := next()
		runtime.GC()
		started := time.Now()
		run()
		walls = append(walls, time.Since(started))
		check()
	}
	reportRate(b, rows, walls)
}

func reportRate(b *testing.B, rows int, walls []time.Duration) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(rows), "rows")
	b.ReportMetric(float64(len(walls)), "runs")
	b.ReportMetric(float64(rows)/median(walls).Seconds(), "rows/s")
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

// warm leaves captured output unread. Any other check may also clear its sink.
func warm(b *testing.B, next func() (*exec.Cmd, func())) {
	cmd, check := next()
	runOnce(b, cmd)
	if _, isCaptured := cmd.Stdout.(*os.File); !isCaptured {
		check()
	}
}

func runOnce(b *testing.B, cmd *exec.Cmd) (wall, cpu time.Duration, peakMB float64) {
	var log bytes.Buffer
	cmd.Stderr = &log
	testserver.DieWithTests(cmd)
	runtime.GC() // of the stand-ins in this process
	started := time.Now()
	require.NoError(b, cmd.Start())
	exited := make(chan struct{})
	rss := testbinary.WatchRSS(cmd.Process.Pid, exited)
	err := cmd.Wait()
	wall = time.Since(started)
	close(exited)
	require.NoError(b, err, log.String())
	return wall, cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), rss()
}

// ReportLatency gives the median and the 99th percentile.
func ReportLatency(b *testing.B, samples []time.Duration) {
	slices.Sort(samples)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(samples).Seconds()*1000, "p50-ms")
	b.ReportMetric(samples[len(samples)*99/100].Seconds()*1000, "p99-ms")
}

const peerVariable = "SLUICE_BENCH_PEER"

// Peers are programs written in a test package, by name.
type Peers map[string]func(args []string) error

// Peer is the command that runs one of the package's Peers.
func Peer(name string, args ...string) *exec.Cmd {
	self, _ := os.Executable()
	cmd := exec.Command(self, args...)
	cmd.Env = append(os.Environ(), peerVariable+"="+name)
	return cmd
}

// Serve becomes the peer and exits, in a process that Peer started. TestMain
// calls it first.
func (p Peers) Serve() {
	name := os.Getenv(peerVariable)
	if name == "" {
		return
	}
	p[string(GoAPI)] = runStream
	if err := p[name](os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}
