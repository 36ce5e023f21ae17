package testserver

import (
	"net"
	"sync"
	"testing"
	"time"
)

// StartDistantProxy returns an address that leads to target with a longer round
// trip, and no limit on bandwidth.
func StartDistantProxy(tb testing.TB, target string, roundTrip time.Duration) string {
	tb.Helper()
	return relayEach(tb, target, func(client, server net.Conn) {
		go carry(server, client, roundTrip/2)
		go carry(client, server, roundTrip/2)
	})
}

// slab holds packets one after another. The proxy shares the cores with what is
// measured, so a packet is neither allocated nor copied.
type slab [1 << 20]byte

// leastRoom is the smallest rest of a slab that is worth a read.
const leastRoom = 64 << 10

var slabs = sync.Pool{New: func() any { return new(slab) }}

type packet struct {
	data []byte
	due  time.Time
	// frees is set on a slab's last packet.
	frees *slab
}

func carry(to, from net.Conn, delay time.Duration) {
	packets := make(chan packet, 2048)
	go receive(packets, from, delay)
	for p := range packets {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data)
		if p.frees != nil {
			slabs.Put(p.frees)
		}
	}
	_ = to.Close()
}

func receive(packets chan<- packet, from net.Conn, delay time.Duration) {
	defer close(packets)
	for {
		current := slabs.Get().(*slab)
		for room := current[:]; len(room) >= leastRoom; {
			n, err := from.Read(room)
			if err != nil {
				return
			}
			p := packet{data: room[:n], due: time.Now().Add(delay)}
			room = room[n:]
			if len(room) < leastRoom {
				p.frees = current
			}
			packets <- p
		}
	}
}
