package mysqlbinlog

import (
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/mysql/binlog"
)

const replicaCheckInterval = 30 * time.Second

// health is what the stream keeps learning about its server.
type health struct {
	// waitingSince is in Unix nanoseconds, and 0 unless the stream waits for the server.
	waitingSince atomic.Int64
	retention    atomic.Pointer[time.Duration]
	// replicaChecked is only for the stream's goroutine.
	replicaChecked time.Time
}

// recheck runs for a group that only moves the position. When idle it notices a
// primary that was turned into a silent replica, and for each new file a new retention.
func (h *health) recheck(s *session, g *binlog.Group) error {
	if g.Idle && !s.host.Variables.LogsReplicaUpdates() && time.Since(h.replicaChecked) >= replicaCheckInterval {
		conn, err := s.dial()
		if err != nil {
			return err
		}
		defer conn.Close()
		h.replicaChecked = time.Now()
		return conn.CheckReplica(s.host)
	}
	if g.Previous != nil && s.conf.server != nil && g.End.Compare(s.lastLog()) > 0 {
		h.recheckRetention(s)
	}
	return nil
}

// recheckRetention keeps the old value after a failure, which is no reason to stop reading.
func (h *health) recheckRetention(s *session) {
	conn, err := s.dial()
	if err != nil {
		return
	}
	defer conn.Close()
	if host, err := conn.Host(s.conf.statedRetention); err == nil {
		h.retention.Store(host.Retention)
	}
}
