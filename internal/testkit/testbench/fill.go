package testbench

import (
	"context"
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// block is the most rows that one statement inserts.
const block = 1000

// fill makes a transaction on each of several connections at once. They commit in order.
func (b Backlog) fill(tb testing.TB, table Table, tables, perTransaction int) {
	tb.Helper()
	turns := make([]chan struct{}, runtime.NumCPU()+1)
	for i := range turns {
		turns[i] = make(chan struct{}, 1)
	}
	turns[0] <- struct{}{}
	group, ctx := errgroup.WithContext(tb.Context())
	for i, turn := range turns {
		session := b.Server.Session(tb, b.Database)
		defer session.Close()
		session.Exec(tb, "SET autocommit = 0")
		group.Go(func() error {
			for n := i; n*perTransaction < b.Rows; n += len(turns) {
				if err := table.insert(ctx, session, n%tables, n*perTransaction, min((n+1)*perTransaction, b.Rows)); err != nil {
					return err
				}
				select {
				case <-turn:
				case <-ctx.Done():
					return ctx.Err()
				}
				if _, err := session.ExecContext(ctx, "COMMIT"); err != nil {
					return err
				}
				turns[(i+1)%len(turns)] <- struct{}{}
			}
			return nil
		})
	}
	require.NoError(tb, group.Wait())
}

// insert writes the rows that follow after, up to last.
func (t Table) insert(ctx context.Context, session *testserver.Session, table, after, last int) (err error) {
	for ; err == nil && after < last; after += block {
		_, err = session.ExecContext(ctx, fmt.Sprintf("INSERT INTO t%d SELECT %s FROM (SELECT i, i+%d AS n FROM numbers WHERE i<=%d) s ORDER BY i",
			table, t.Values, after, min(last-after, block)))
	}
	return err
}
