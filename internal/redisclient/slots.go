package redisclient

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

const slotCount = 16384

// routes is where a cluster's slots were last sent.
type routes struct {
	masters [slotCount]atomic.Pointer[redis.Client]
	changes atomic.Int64
}

// MasterOf returns the master that has a key of a cluster, as far as is known.
func (c *Client) MasterOf(ctx context.Context, key string) (*redis.Client, error) {
	master, err := c.Cluster().MasterForKey(ctx, key)
	if last := &c.routes.masters[slotOf(key)]; err == nil && last.Load() != master {
		if former := last.Swap(master); former != nil && former != master {
			c.routes.changes.Add(1)
		}
	}
	return master, err
}

// Reroutings counts the times that MasterOf has given another master for a slot than before.
func (c *Client) Reroutings() int64 {
	if c.routes == nil {
		return 0
	}
	return c.routes.changes.Load()
}

// crcTable is for CRC-16/XMODEM.
var crcTable = func() (table [256]uint16) {
	for i := range table {
		crc := uint16(i) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*0x1021
		}
		table[i] = crc
	}
	return table
}()

func slotOf(key string) int {
	if _, rest, opens := strings.Cut(key, "{"); opens {
		if end := strings.IndexByte(rest, '}'); end > 0 {
			key = rest[:end]
		}
	}
	var crc uint16
	for i := range len(key) {
		crc = crc<<8 ^ crcTable[byte(crc>>8)^key[i]]
	}
	return int(crc % slotCount)
}
