package dts_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/simplifiedchinese"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testdts"
)

// checksum covers every value of every event, in order, but not the order of an object's keys.
type checksum struct {
	events int
	sum    uint32
}

// sorted remembers each event's text with its keys sorted, since records repeat.
type sorted map[string][]byte

func (s sorted) add(tb testing.TB, c *checksum, line []byte) {
	cut := bytes.LastIndex(line, []byte(`,"ts_ms"`))
	text, known := s[string(line[:cut])]
	if !known {
		var parsed any
		decoder := json.NewDecoder(strings.NewReader(string(line[:cut]) + "}"))
		decoder.UseNumber()
		require.NoError(tb, decoder.Decode(&parsed))
		text, _ = json.Marshal(parsed)
		s[string(line[:cut])] = text
	}
	c.events++
	c.sum = crc32.Update(crc32.Update(c.sum, crc32.IEEETable, text), crc32.IEEETable, line[cut:])
}

type column struct {
	mysqlType int
	value     func(*rand.Rand) testdts.Value
}

func words(random *rand.Rand, count int, from ...string) string {
	var text strings.Builder
	for range count {
		text.WriteString(from[random.IntN(len(from))])
	}
	return text.String()
}

var (
	mixed = []column{
		{3, func(r *rand.Rand) testdts.Value { return testdts.Int(r.IntN(1e6)) }},
		{253, func(r *rand.Rand) testdts.Value {
			return testdts.Text(words(r, 4, "gift ", "wrap ", "München ", `"x" `))
		}},
		{246, func(r *rand.Rand) testdts.Value { return testdts.Decimal(fmt.Sprintf("%.2f", r.Float64()*1e4), 12, 2) }},
		{5, func(r *rand.Rand) testdts.Value { return testdts.Float(1 + r.Float64()*1e3) }},
		{12, func(r *rand.Rand) testdts.Value {
			return testdts.DateTime(2024, 6, 1+r.IntN(30), 12, 30, 1, r.IntN(1e6))
		}},
		{7, func(r *rand.Rand) testdts.Value { return testdts.Timestamp(epoch+r.Int64N(1e6), 0) }},
		{253, func(*rand.Rand) testdts.Value { return testdts.Null() }},
	}
	gbkText = column{253, func(r *rand.Rand) testdts.Value {
		text, _ := simplifiedchinese.GBK.NewEncoder().String(words(r, 20, "上海市", "浦东新区", "请放在门口", "12号", "谢谢"))
		return testdts.Character("gbk", text)
	}}
	largeJSON = column{245, func(r *rand.Rand) testdts.Value {
		return testdts.TextObject("JSON", "["+words(r, 300, `{"sku": "A-1029", "price": 12.5, "tags": ["new", "sale"]}, `, `{"note": "Leave it at the door", "gift": true}, `)+"null]")
	}}
	largeBlob = column{252, func(r *rand.Rand) testdts.Value {
		blob := make([]byte, 16<<10)
		for i := range blob {
			blob[i] = byte(r.Uint32())
		}
		return testdts.Blob(string(blob))
	}}
)

type layout struct {
	// width counts an id, and then columns as often as they fit.
	width   int
	columns []column
	// records are made, over this many tables, and then repeated.
	records, tables int
	transactions    bool
}

// values are inserts and updates in turn.
func (l layout) values(testing.TB) (values [][]byte) {
	random := rand.New(rand.NewPCG(1, 2))
	for n := range l.records {
		r := row(n, 0)
		r.Object += strconv.Itoa(n % l.tables)
		for i := range l.width - 1 {
			c := l.columns[i%len(l.columns)]
			r.Fields, r.After = append(r.Fields, testdts.Field{Name: "column_" + strconv.Itoa(i), Type: c.mysqlType}), append(r.After, c.value(random))
		}
		if n%2 == 1 {
			r.Op, r.Before = testdts.Update, r.After
		}
		if l.transactions {
			values = append(values, mark(testdts.Begin, 0).Encode(), r.Encode(), mark(testdts.Commit, 0).Encode())
		} else {
			values = append(values, r.Encode())
		}
	}
	return values
}

func BenchmarkDTS(b *testing.B) {
	for _, shape := range []struct {
		name    string
		values  func(testing.TB) [][]byte
		repeats int
	}{
		{"orders", testdts.Orders, 30},
		{"3-columns", layout{3, mixed, 2000, 1, false}.values, 60},
		{"200-columns", layout{200, mixed, 200, 1, false}.values, 15},
		{"1000-tables", layout{12, mixed, 3000, 1000, false}.values, 12},
		{"single-row", layout{12, mixed, 2000, 1, true}.values, 15},
		{"gbk", layout{4, []column{gbkText}, 2000, 1, false}.values, 15},
		{"large-json", layout{2, []column{largeJSON}, 50, 1, false}.values, 40},
		{"large-blob", layout{2, []column{largeBlob}, 50, 1, false}.values, 40},
	} {
		testbench.Shape(b, shape.name, shape.repeats, func(b *testing.B, repeats int) {
			dts, texts := testdts.Start(b), sorted{}
			want, records := fill(b, dts, shape.values(b), repeats, texts)
			dts.ServeFromMemory()
			contend := func(name string, command func(b *testing.B) *exec.Cmd) {
				b.Run("by="+name, func(b *testing.B) {
					testbench.Measure(b, want.events, func() (*exec.Cmd, func()) {
						cmd := command(b)
						eachLine := testbench.Capture(b, cmd)
						return cmd, func() {
							var got checksum
							eachLine(func(line []byte) { texts.add(b, &got, line) })
							require.Equal(b, want, got)
						}
					})
				})
			}
			for _, by := range testbench.Interfaces {
				contend(string(by), func(b *testing.B) *exec.Cmd {
					return by.Command(b, testbinary.New(b, "input: {aliyun_dts: {%s, %s, %s}}\n%s", dts.Fields(), force, stopAtEnd, testbench.ToStdout))
				})
			}
			contend("avro", func(*testing.B) *exec.Cmd { return testbench.Peer("avro", dts.Addr, strconv.Itoa(records)) })
			b.Run("by=reading-only", func(b *testing.B) {
				testbench.Measure(b, want.events, func() (*exec.Cmd, func()) { return testbench.Peer("fetch", dts.Addr, strconv.Itoa(records)), func() {} })
			})
		})
	}
}

// fill repeats values, and takes the checksum that they should give from the peer's decoder.
func fill(b *testing.B, dts *testdts.Server, values [][]byte, repeats int, texts sorted) (want checksum, records int) {
	entries, heads := make([]testdts.Entry, len(values)), make([][]byte, len(values))
	for i, value := range values {
		entries[i] = testdts.Entry{Seconds: epoch, Value: value}
		e, err := decodeWithAvro(value, 0)
		require.NoError(b, err)
		if e != nil {
			line, _ := json.Marshal(e)
			heads[i] = bytes.TrimSuffix(line, []byte(`0:0"}`))
		}
	}
	for range repeats {
		dts.AppendEntries(entries...)
		for _, head := range heads {
			if head != nil {
				texts.add(b, &want, fmt.Appendf(nil, `%s%d:0"}`, head, records))
			}
			records++
		}
	}
	return want, records
}
