package testserver

import (
	"net"
	"testing"
	"time"
)

// StartDistantProxy returns an address that leads to target with a longer round
// trip, and no limit on bandwidth.
func StartDistantProxy(tb testing.TB, target string, roundTrip time.Duration) string {
	tb.Helper()
	return acceptEach(tb, func(client net.Conn) {
		server, err := net.Dial("tcp", target)
		if err != nil {
			_ = client.Close()
			return
		}
		go carry(server, client, roundTrip/2)
		go carry(client, server, roundTrip/2)
	})
}

func carry(to, from net.Conn, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 1024)
	go func() {
		defer close(packets)
		buffer := make([]byte, 256<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			packets <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(delay)}
		}
	}()
	for p := range packets {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data)
	}
	_ = to.Close()
}
