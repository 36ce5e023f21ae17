package status

import "time"

// Meter gives the rate at which a total grows. It is not safe for concurrent use.
type Meter struct {
	// Window is how many intervals between readings the rate covers. With 0 it covers
	// all since the first reading.
	Window   int
	readings []reading
}

type reading struct {
	total int64
	at    time.Time
}

// Record notes what the total is now.
func (m *Meter) Record(total int64) {
	kept := m.readings[:min(len(m.readings), 1)]
	if m.Window > 0 {
		kept = m.readings[max(len(m.readings)-m.Window, 0):]
	}
	m.readings = append(kept, reading{total, time.Now()})
}

// Rate is per second, and 0 until there are readings from two moments.
func (m *Meter) Rate() float64 {
	if len(m.readings) == 0 {
		return 0
	}
	first, last := m.readings[0], m.readings[len(m.readings)-1]
	if !last.at.After(first.at) {
		return 0
	}
	return float64(last.total-first.total) / last.at.Sub(first.at).Seconds()
}
