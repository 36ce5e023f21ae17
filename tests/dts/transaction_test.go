package dts_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testdts"
)

const printTransactions = `
pipeline: {processors: [{mapping: 'root = "%v %v".format(@transaction | "none", @transaction_end | false)'}]}`

func begin(gtid string) testdts.Record {
	return testdts.Record{Op: testdts.Begin, Seconds: epoch, Tags: []string{"GTID", gtid}}
}

func TestTransactionsAreMarked(t *testing.T) {
	t.Parallel()
	commit, unfollowed, snapshot := mark(testdts.Commit, 0), rowOf("shop.log"), row(9, 0)
	snapshot.Op = testdts.Init
	// These fill several chunks that have no change, between a transaction's last change and its end.
	unfollowed.Tags = []string{"padding", strings.Repeat("x", 200<<10)}
	dts := testdts.Start(t)
	dts.Append(slices.Concat(
		[]testdts.Record{snapshot, begin("uuid:7"), row(1, 0), mark(testdts.Heartbeat, 0), row(2, 0)},
		slices.Repeat([]testdts.Record{unfollowed}, 6),
		[]testdts.Record{commit, begin("uuid:8"), unfollowed, commit, mark(testdts.Begin, 0), row(3, 0), commit},
		[]testdts.Record{statement("shop", "TRUNCATE a, b", "GTID", "uuid:9"), row(4, 0)},
	)...)
	pipeline := testbinary.New(t, "input: {aliyun_dts: {%s, %s, exclude_tables: [shop.log]}}%s", dts.Fields(), stopAtEnd, printTransactions)
	require.Equal(t,
		[]string{"none false", "uuid:7 false", "uuid:7 true", "4@1 true", "uuid:9 false", "uuid:9 true", "none false"},
		pipeline.Start().Succeeds().Lines())
}

func TestAChangeIsNotHeldForACommitThatIsLate(t *testing.T) {
	r := newRig(t)
	r.dts.Append(begin("uuid:7"), row(1, 0))
	r.Configure("%s%s", r.config(), printTransactions)
	process := r.Start()
	process.Await("the row", func() bool { return len(process.Lines()) == 1 })
	r.dts.Append(row(2, 0), mark(testdts.Commit, 0))
	process.Await("the last row", func() bool { return len(process.Lines()) == 2 })
	require.Equal(t, []string{"uuid:7 false", "uuid:7 true"}, process.Lines())
}
