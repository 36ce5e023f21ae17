package gate

import (
	"net/http"

	"github.com/sluice/sluice/internal/safety"
)

// Benthos's `http` and `http_client` use Go's default transport, which keeps two connections
// to a host. With `lanes`, most calls would open a new one. A transport must not be changed
// once it is in use, so this cannot wait for a config.
func init() {
	if transport, ok := http.DefaultTransport.(*http.Transport); ok && transport.MaxIdleConnsPerHost == 0 {
		transport.MaxIdleConnsPerHost, transport.MaxIdleConns = safety.MostLanes, 4*safety.MostLanes
	}
}
