package engine

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
)

// The interceptor is pinned by the tests of package plugin.

type probe struct{}

func (probe) Process(context.Context, *service.Message) (service.MessageBatch, error) {
	return nil, nil
}
func (probe) Close(context.Context) error { return nil }

func TestEndpointsAndStreamNames(t *testing.T) {
	env := service.NewEnvironment()
	var name string
	require.NoError(t, env.RegisterProcessor("probe", service.NewConfigSpec(),
		func(_ *service.ParsedConfig, res *service.Resources) (service.Processor, error) {
			RegisterEndpoint(res, "/probe", "", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
			ofStream := as(aManager, managerOf(res)).ForStream("orders")
			name = StreamName(res) + "/" + StreamName(service.NewInternalResources(as(aManager, ofStream)))
			return probe{}, nil
		}))
	mux := http.NewServeMux()
	builder := env.NewStreamBuilder()
	builder.SetHTTPMux(mux)
	require.NoError(t, builder.SetYAML(`
input: {generate: {count: 1, mapping: root = 1}}
pipeline: {processors: [{probe: {}}]}
output: {drop: {}}
logger: {level: none}`))
	stream, err := builder.Build()
	require.NoError(t, err)
	require.NoError(t, stream.Run(t.Context()))

	require.Equal(t, "/orders", name)
	reply := httptest.NewRecorder()
	mux.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/probe", nil))
	require.Equal(t, http.StatusTeapot, reply.Code)
}
