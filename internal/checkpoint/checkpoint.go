// Package checkpoint stores an input's position, in a directory or a cache.
package checkpoint

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/sluice/sluice/internal/failure"
)

// FormatVersion is written into every entry whose state is not Versioned.
const FormatVersion = 1

// Versioned is a state that has changed since FormatVersion. It reads all earlier formats.
type Versioned interface{ FormatVersion() int }

func formatOf[T any]() int {
	if versioned, ok := any(new(T)).(Versioned); ok {
		return versioned.FormatVersion()
	}
	return FormatVersion
}

// Position is the entry that holds an input's position. An input may keep
// larger, slower-changing state in entries beside it.
const Position = "position"

// Store holds named entries. Its failures are classified.
type Store interface {
	// Get returns nil for an entry that does not exist.
	Get(ctx context.Context, entry string) ([]byte, error)
	// Put replaces an entry whole, or not at all.
	Put(ctx context.Context, entry string, data []byte) error
	Delete(ctx context.Context, entry string) error
	Close() error
	// Describe tells an operator where an entry is.
	Describe(entry string) string
}

type envelope struct {
	Version int    `json:"version"`
	Input   string `json:"input"`
	// CRC32 covers State, since a changed digit would still be valid JSON.
	CRC32 uint32          `json:"crc32"`
	State json.RawMessage `json:"state"`
}

// Save writes state as an entry of the named kind of input.
func Save[T any](ctx context.Context, store Store, entry, input string, state T) error {
	encoded, err := json.Marshal(state)
	if err != nil {
		return failure.Stopf("encoding the checkpoint: %w", err)
	}
	return SaveJSON[T](ctx, store, entry, input, encoded)
}

// SaveJSON is Save for a T that is compact JSON already, in pieces.
func SaveJSON[T any](ctx context.Context, store Store, entry, input string, state ...[]byte) error {
	var sum uint32
	for _, piece := range state {
		sum = crc32.Update(sum, crc32.IEEETable, piece)
	}
	head := fmt.Appendf(nil, `{"version":%d,"input":%q,"crc32":%d,"state":`, formatOf[T](), input, sum)
	return store.Put(ctx, entry, slices.Concat(slices.Concat([][]byte{head}, state, [][]byte{[]byte("}\n")})...))
}

// Load reads what Save wrote, and returns nil if there is nothing. A damaged
// entry is a stop, never a fresh start.
func Load[T any](ctx context.Context, store Store, entry, input string) (*T, error) {
	data, err := store.Get(ctx, entry)
	if data == nil || err != nil {
		return nil, err
	}
	var stored envelope
	// An editor may have added a byte-order mark.
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &stored); err != nil {
		return nil, Damaged(store, entry, err)
	}
	switch {
	case stored.Version > formatOf[T]():
		return nil, failure.Stopf("the checkpoint in %s has format %d, from a later release than this one (format %d)",
			store.Describe(entry), stored.Version, formatOf[T]()).WithFix("run that release, or a newer one")
	case stored.Input != input && stored.Input != "":
		return nil, failure.Stopf("the checkpoint in %s belongs to the input %s, not to %s", store.Describe(entry), stored.Input, input).
			WithFix("give this input its own checkpoint.path or checkpoint.key")
	}
	var compact bytes.Buffer
	if json.Compact(&compact, stored.State) != nil || crc32.ChecksumIEEE(compact.Bytes()) != stored.CRC32 {
		return nil, Damaged(store, entry, errors.New("its checksum does not match"))
	}
	state := new(T)
	if err := json.Unmarshal(stored.State, state); err != nil {
		return nil, Damaged(store, entry, err)
	}
	return state, nil
}

// ErrDamaged marks a checkpoint that cannot be read.
var ErrDamaged = errors.New("damaged")

// Damaged is the stop for an entry that cannot be used.
func Damaged(store Store, entry string, cause error) error {
	return failure.Stopf("the checkpoint in %s is %w: %w", store.Describe(entry), ErrDamaged, cause).
		WithFix("restore it from a backup, or run `connect checkpoint set CONFIG TIME` with a time before the last " +
			"delivered change, which repeats what came after it. Deleting it would skip changes")
}
