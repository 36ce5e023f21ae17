package ship

import (
	"testing"

	"github.com/stretchr/testify/require"

	_ "github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/gate"
)

func TestEveryConfigOfTheManualGetsFullBatches(t *testing.T) {
	t.Parallel()
	var configs []string
	for _, path := range filesIn(t, "config", ".yaml") {
		configs = append(configs, read(t, root, path))
	}
	for _, page := range pages(t) {
		for _, b := range blocksOf(t, page, "yaml", "yml") {
			configs = append(configs, b.text)
		}
	}
	judged := 0
	for _, config := range configs {
		plan := gate.PlanOf(engine.ComponentsOf([]byte(config)))
		require.Empty(t, plan.Slowdowns, config)
		require.NoError(t, plan.Err(), config)
		judged += min(len(plan.Components), 1)
	}
	require.Greater(t, judged, len(configs)*3/4)
}
