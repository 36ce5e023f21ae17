package status

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAMeterLooksBackOverItsWindow(t *testing.T) {
	for window, want := range map[int]float64{0: 25, 1: 70, 2: 40, 10: 25} {
		synctest.Test(t, func(t *testing.T) {
			meter := Meter{Window: window}
			assert.Zero(t, meter.Rate())
			meter.Record(100)
			assert.Zero(t, meter.Rate())
			for _, total := range []int64{110, 120, 130, 200} {
				time.Sleep(time.Second)
				meter.Record(total)
			}
			assert.InDelta(t, want, meter.Rate(), 0.001, "window %d", window)
		})
	}
}
