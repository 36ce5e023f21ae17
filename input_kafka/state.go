package inputkafka

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/status"
)

// shownPartitions keeps the position of a wide topic readable.
const shownPartitions = 16

func (c *consumer) State() status.Source {
	m := c.member.Load()
	if m == nil {
		return status.Source{}
	}
	owned := m.owned()
	slices.SortFunc(owned, func(a, b *partition) int { return a.compare(b.partitionID) })
	var next []string
	for _, p := range owned[:min(len(owned), shownPartitions)] {
		next = append(next, fmt.Sprintf("%s:%d:%d", p.topic, p.number, p.delivered.Load().Offset))
	}
	if rest := len(owned) - len(next); rest > 0 {
		next = append(next, fmt.Sprintf("and %d more", rest))
	}
	return status.Source{Position: strings.Join(next, " "), StoredAt: m.saver.CurrentAt(), WaitingSince: *m.heardAt.Load()}
}
