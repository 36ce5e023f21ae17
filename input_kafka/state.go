package inputkafka

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/plugin"
)

// shownPartitions keeps the position of a wide topic readable.
const shownPartitions = 16

func (m *member) state() plugin.SourceState {
	owned := m.owned()
	slices.SortFunc(owned, func(a, b *partition) int { return a.compare(b.partitionID) })
	var next []string
	for _, p := range owned[:min(len(owned), shownPartitions)] {
		next = append(next, fmt.Sprintf("%s:%d:%d", p.topic, p.number, p.delivered.Load().Offset))
	}
	if rest := len(owned) - len(next); rest > 0 {
		next = append(next, fmt.Sprintf("and %d more", rest))
	}
	return plugin.SourceState{Position: strings.Join(next, " "), StoredAt: *m.storedAt.Load(), WaitingSince: *m.heardAt.Load()}
}
