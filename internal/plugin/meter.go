package plugin

import (
	"context"
	"sync"
	"time"
)

// rateWindow is how many seconds the rates look back.
const rateWindow = 10

// Rates are per second, over the last ten.
type Rates struct {
	Read           float64 `json:"read_messages"`
	ReadBytes      float64 `json:"read_bytes"`
	Delivered      float64 `json:"delivered_messages"`
	DeliveredBytes float64 `json:"delivered_bytes"`
}

type sample struct {
	Stats
	at time.Time
}

type meter struct {
	mu      sync.Mutex
	samples []sample
}

func (m *meter) run(ctx context.Context, read func() Stats) {
	for ticks := time.Tick(time.Second); ; {
		latest := sample{read(), time.Now()}
		m.mu.Lock()
		m.samples = append(m.samples[max(len(m.samples)-rateWindow, 0):], latest)
		m.mu.Unlock()
		select {
		case <-ticks:
		case <-ctx.Done():
			m.mu.Lock()
			defer m.mu.Unlock()
			m.samples = nil
			return
		}
	}
}

func (m *meter) rates() Rates {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.samples) < 2 {
		return Rates{}
	}
	first, last := m.samples[0], m.samples[len(m.samples)-1]
	rate := func(count int64) float64 { return float64(count) / last.at.Sub(first.at).Seconds() }
	return Rates{
		Read: rate(last.Read - first.Read), ReadBytes: rate(last.ReadBytes - first.ReadBytes),
		Delivered: rate(last.Delivered - first.Delivered), DeliveredBytes: rate(last.DeliveredBytes - first.DeliveredBytes),
	}
}
