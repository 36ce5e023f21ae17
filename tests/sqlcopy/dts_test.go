package sqlcopy_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcopy"
	"github.com/sluice/sluice/internal/testkit/testdts"
)

const firstSecond = 1718000000

type dtsFeed struct {
	*testdts.Server
	fields  string
	second  int64
	records []testdts.Record
	sent    int
	// hasOnePosition leaves records nothing but their time and their order to be told apart by.
	hasOnePosition bool
}

func newDTSFeed(t *testing.T) *dtsFeed {
	return &dtsFeed{Server: testdts.Start(t), second: firstSecond}
}

func newDTSFed(t *testing.T, fields string) (*dtsFeed, *fed) {
	t.Parallel()
	dts := newDTSFeed(t)
	dts.fields = fields
	return dts, newFed(t, dts, testcopy.Postgres)
}

func (d *dtsFeed) input() string {
	return fmt.Sprintf("{aliyun_dts: {%s, checkpoint_period: 20ms, %s}}", d.Fields(), d.fields)
}

func (d *dtsFeed) add(r testdts.Record) {
	r.Seconds = d.second
	if !d.hasOnePosition {
		r.Position = fmt.Sprint(len(d.records), "@1")
	}
	d.records = append(d.records, r)
}

func (d *dtsFeed) addRow(op testdts.Operation, t fedTable, before, after fedRow) {
	r := testdts.Record{Op: op, Object: t.Database + "." + t.Name}
	for i, column := range t.Columns {
		code, value := 15, testdts.Text
		if number, isNumber := map[string]int{"int": 3, "bigint": 8}[column.Type]; isNumber {
			code, value = number, testdts.Integer
		}
		r.Fields = append(r.Fields, testdts.Field{Name: column.Name, Type: code})
		if column.Key {
			r.Key = append(r.Key, column.Name)
		}
		if before != nil {
			r.Before = append(r.Before, value(before[i]))
		}
		if after != nil {
			r.After = append(r.After, value(after[i]))
		}
	}
	d.add(r)
}

func (d *dtsFeed) begin()  { d.add(testdts.Record{Op: testdts.Begin}) }
func (d *dtsFeed) commit() { d.add(testdts.Record{Op: testdts.Commit}) }
func (d *dtsFeed) update(t fedTable, before, after fedRow) {
	d.addRow(testdts.Update, t, before, after)
}
func (d *dtsFeed) delete(t fedTable, row fedRow) { d.addRow(testdts.Delete, t, row, nil) }

func (d *dtsFeed) insert(t fedTable, rows ...fedRow) {
	for _, row := range rows {
		d.addRow(testdts.Insert, t, nil, row)
	}
}

func (d *dtsFeed) statement(t fedTable, sql string) {
	d.add(testdts.Record{Op: testdts.DDL, Object: t.Database, SQL: sql})
}

func (d *dtsFeed) send() {
	d.Append(d.records[d.sent:]...)
	d.sent = len(d.records)
}

func (d *dtsFeed) disturb() { d.switchStore(d.records[:d.sent]) }

// switchStore serves records at other offsets, with a heartbeat among them.
func (d *dtsFeed) switchStore(records []testdts.Record) {
	next, middle := d.NewDStore(), len(records)/2
	next.AppendEntries(slices.Repeat([]testdts.Entry{{Value: []byte{0}}}, d.sent%5+1)...)
	next.Append(slices.Concat(records[:middle], []testdts.Record{{Op: testdts.Heartbeat, Seconds: records[middle].Seconds}}, records[middle:])...)
	d.Switch(next)
}

func TestAnotherDStoreRepeatsNothing(t *testing.T) {
	t.Parallel()
	for name, fields := range map[string]string{"assign": "mode: assign", "subscribe": "mode: subscribe, session_timeout: 6s"} {
		t.Run(name, func(t *testing.T) {
			dts, f := newDTSFed(t, fields)
			process := f.start()
			for round := range 4 {
				dts.hasOnePosition = round >= 2
				dts.second += int64(round % 2)
				f.sendEvents(3, 2)
				f.awaitEvents(process)
				f.disturb()
			}
			f.sendEvents(1, 1)
			f.awaitEvents(process)
		})
	}
}

func TestADStoreThatIsBehindIsWaitedFor(t *testing.T) {
	dts, f := newDTSFed(t, "")
	f.sendEvents(4, 1)
	process := f.start()
	f.awaitEvents(process)
	dts.sent -= 6
	f.disturb()
	process.AwaitLog("has yet to catch up")
	f.sendEvents(1, 1)
	f.awaitEvents(process)
}

func TestADStoreThatBeginsWhileTheSourceIsIdle(t *testing.T) {
	dts, f := newDTSFed(t, "")
	f.sendEvents(1, 1)
	idle := len(dts.records)
	process := f.start()
	f.awaitEvents(process)
	for range 2 {
		dts.second += 100
		dts.add(testdts.Record{Op: testdts.Heartbeat})
	}
	f.send()
	process.Await("the heartbeats", func() bool { offset, _ := dts.Committed(); return offset > int64(idle) })
	process.Stop()
	dts.switchStore(dts.records[idle:])
	f.sendEvents(1, 1)
	f.awaitEvents(f.start())
}

func TestADStoreWithOtherSourcePositionsIsAStop(t *testing.T) {
	dts, f := newDTSFed(t, "")
	orders := f.table("orders", "id int key")
	f.transaction(func() { f.insert(orders, fedRow{"1"}) })
	f.send()
	process := f.start()
	f.await(process, "SELECT id FROM ~orders", "1")
	dts.second++
	f.transaction(func() { f.insert(orders, fedRow{"2"}) })
	for i := range dts.records {
		dts.records[i].Position += "0"
	}
	dts.switchStore(dts.records)
	process.FailsWith("does not show for certain", fmt.Sprint("connect checkpoint set CONFIG ", firstSecond))

	shown := f.pipeline.Command("checkpoint", "show", testbinary.ConfigFile).Succeeds().Stdout()
	require.Contains(t, shown, "sluice_checkpoints")
	f.pipeline.Command("checkpoint", "set", testbinary.ConfigFile, strconv.Itoa(firstSecond)).Succeeds()
	f.await(f.start(), "SELECT id FROM ~orders ORDER BY id", "1, 2")
}

func TestDTSsOwnStoresDoNotCount(t *testing.T) {
	dts, f := newDTSFed(t, "stop_at_end: true")
	f.start().Succeeds() // with no record yet
	for _, lead := range []int64{1, -1} {
		for range 3 {
			dts.second++
			f.sendEvents(1, 2)
		}
		if lead > 0 {
			dts.Commit(int64(dts.sent-1), fmt.Sprint(dts.second))
		} else {
			dts.Commit(0, fmt.Sprint(firstSecond+1))
		}
		f.loseLocalState()
		f.awaitEvents(f.start().Succeeds())
	}

	dts.second++
	f.transaction(func() { f.insert(f.events, fedRow{"-1"}) })
	dts.second++
	f.sendEvents(1, 1)
	f.pipeline.Command("checkpoint", "set", testbinary.ConfigFile, fmt.Sprint(dts.second)).Succeeds()
	f.loseLocalState()
	dts.Commit(0, fmt.Sprint(firstSecond+1))
	f.awaitEvents(f.start().Succeeds())
	require.Contains(t, f.pipeline.Command("checkpoint", "show", testbinary.ConfigFile, "--as", "dts").Succeeds().Stdout(), fmt.Sprint(dts.second))
}

func TestATargetThatHasLostItsDTSPositionIsAStop(t *testing.T) {
	dts, f := newDTSFed(t, "stop_at_end: true")
	f.sendEvents(2, 1)
	f.start().Succeeds()
	dts.fields += ", tables: ['*.events']" // an edit keeps the position
	f.sendEvents(1, 1)
	f.awaitEvents(f.start().Succeeds())

	f.target.Exec(t, "DROP SCHEMA _sluice CASCADE")
	dts.second++
	f.sendEvents(1, 1)
	f.start().FailsWith("is gone", "connect checkpoint set CONFIG TIME")
	f.pipeline.Command("checkpoint", "set", testbinary.ConfigFile, fmt.Sprint(dts.second)).Succeeds()
	f.awaitEvents(f.start().Succeeds())
}

func TestAPositionFromBeforeTheOutputIsFoundInAnotherDStore(t *testing.T) {
	dts, f := newDTSFed(t, "stop_at_end: true")
	f.transaction(func() { f.insert(f.events, fedRow{"-1"}) })
	f.send()
	f.pipeline.Configure("input: %s\noutput: {drop: {}}", dts.input())
	f.pipeline.Start().Succeeds()
	f.start().Succeeds()
	f.disturb()
	f.sendEvents(1, 1)
	f.awaitEvents(f.start().Succeeds())
}

func TestDTSColumnsWhoseKindALaterValueTells(t *testing.T) {
	t.Parallel()
	for _, kind := range []testcopy.Kind{testcopy.Postgres, testcopy.MySQL} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			dts := newDTSFeed(t)
			f := newFed(t, dts, kind)
			process := f.start()
			insert := func(values ...testdts.Value) {
				dts.add(testdts.Record{Object: f.database + ".t", Key: []string{"id"}, After: values, Fields: []testdts.Field{
					{Name: "id", Type: 8}, {Name: "note", Type: 252}, {Name: "data", Type: 15}, {Name: "price", Type: 246}, {Name: "big", Type: 8},
				}})
				f.send()
			}
			null := testdts.Null()
			insert(testdts.Int(1), null, null, null, null)
			f.await(process, "SELECT count(*) FROM ~t", "1")
			insert(testdts.Int(2), testdts.Text("héllo"), testdts.Character("binary", "\xff\x00"), testdts.Decimal("12.345", 9, 3), testdts.Integer("18446744073709551615"))
			f.await(process, "SELECT count(*) FROM ~t", "2")
			process.Stop()
			process = f.start()
			insert(testdts.Int(3), null, null, null, null)
			f.await(process, "SELECT count(*) FROM ~t", "3")
			require.Equal(t, "héllo \xff\x00 18446744073709551615", f.ask("SELECT note, data, big FROM ~t WHERE id = 2"))
			require.Equal(t, "12.345", strings.TrimRight(f.ask("SELECT price FROM ~t WHERE id = 2"), "0"))
		})
	}
}
