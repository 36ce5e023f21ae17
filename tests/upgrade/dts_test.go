package upgrade_test

import (
	"fmt"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testdts"
)

// dtsRecords has row 1 on its own, and then rows 2 to 4 in a transaction that spans seconds.
func dtsRecords() []testdts.Record {
	const epoch = 1718000000
	row := func(id int) testdts.Record {
		return testdts.Record{
			Seconds: epoch + int64(id), Object: "shop.orders", Key: []string{"id"},
			Fields: []testdts.Field{{Name: "id", Type: 8}}, After: []testdts.Value{testdts.Int(id)},
		}
	}
	return []testdts.Record{row(1), {Op: testdts.Begin, Seconds: epoch + 2}, row(2), row(3), row(4), {Op: testdts.Commit, Seconds: epoch + 4}}
}

func recordDTS(f *fixture) {
	server := testdts.Start(f.t)
	server.Append(dtsRecords()...)
	f.configure("aliyun_dts", server.Fields(), 4).Start().FailsWith("halfway")
}

func resumeDTS(f *fixture) {
	inserts := func(ids ...int) (changes []string) {
		for _, id := range ids {
			changes = append(changes, fmt.Sprintf(`insert {"id":%d}`, id))
		}
		return changes
	}
	server := testdts.Start(f.t)
	server.Append(dtsRecords()...)
	require.Equal(f.t, inserts(4), f.configure("aliyun_dts", server.Fields(), 0).changes(), "by offset, in the same DStore")

	f.restore()
	server.Switch(server.NewDStore())
	server.Append(dtsRecords()...)
	require.Equal(f.t, inserts(2, 3, 4), f.changes(), "by time, in another")
}
