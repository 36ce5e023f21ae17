package record

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/testkit/testdts"
)

func BenchmarkAppend(b *testing.B) {
	objects := testdts.Record{
		Object: "shop.orders", Fields: []testdts.Field{{Name: "photo", Type: 252}, {Name: "details", Type: 245}, {Name: "size", Type: 247}},
		After: []testdts.Value{testdts.Blob(strings.Repeat("x", 64)), testdts.TextObject("JSON", `{"a": 1}`), testdts.TextObject("ENUM", "m")},
	}
	for name, values := range map[string][][]byte{
		"orders":  testdts.Orders(b),
		"objects": {objects.Encode()},
		"marks":   {testdts.Record{Op: testdts.Begin, Seconds: 1718000000}.Encode()},
	} {
		b.Run(name, func(b *testing.B) {
			d := newDecoder()
			var batch change.Batch
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if _, err := d.Append(&batch, values[i%len(values)], int64(i)); err != nil {
					b.Fatal(err)
				}
				if i%256 == 0 {
					batch.Take()
				}
			}
		})
	}
}
