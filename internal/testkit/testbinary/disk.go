package testbinary

import (
	"os"
	"testing"

	"github.com/sluice/sluice/internal/mysql/binlog"
)

// NeedSpareDisk skips a test of the backlog that Sluice keeps, where it would keep none.
func NeedSpareDisk(tb testing.TB) {
	tb.Helper()
	if binlog.SpareDisk(os.TempDir()) < 1<<30 {
		tb.Skip("the temporary directory is in memory, or on a disk that is nearly full: set TMPDIR to another")
	}
}
