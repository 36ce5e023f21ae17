package engine

import (
	"maps"
	"net/http"
	"reflect"
	"runtime"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// RegisterEndpoint adds a route to Benthos's HTTP server. In streams mode a
// component's route gets the stream's name as a prefix. A route that changes
// state must authenticate its callers itself.
func RegisterEndpoint(res *service.Resources, path, description string, handler http.HandlerFunc) {
	managerOf(res).RegisterEndpoint(path, description, publicHandler(handler).serve)
}

// RegisterGuardedEndpoint is RegisterEndpoint for a route that GuardEndpoints
// covers, like Benthos's own.
func RegisterGuardedEndpoint(res *service.Resources, path, description string, handler http.HandlerFunc) {
	managerOf(res).RegisterEndpoint(path, description, handler)
}

// publicHandler gives each route from RegisterEndpoint the same code, by which it is known.
type publicHandler http.HandlerFunc

func (h publicHandler) serve(w http.ResponseWriter, r *http.Request) { h(w, r) }

// Route is one of the HTTP server's. Its path proves nothing alone, since users
// choose the paths of http_server.
type Route struct {
	Path string
	// Builtin is set for one of Benthos's own, as opposed to a component's.
	Builtin bool
	// Public is set for one from RegisterEndpoint, which authenticates its callers itself.
	Public bool
}

type router interface {
	RegisterEndpoint(path, description string, handler http.HandlerFunc)
}

type guardedRouter struct {
	router router
	guard  func(Route, http.HandlerFunc) http.HandlerFunc
}

var _ router = (*guardedRouter)(nil)

// RegisterEndpoint goes by the function that handles a route. Benthos adds /ready
// and the streams API from internal/stream, and has its components elsewhere.
func (g guardedRouter) RegisterEndpoint(path, description string, handler http.HandlerFunc) {
	name := functionName(handler)
	route := Route{Path: path, Builtin: strings.HasPrefix(name, benthosModule+"/internal/stream"), Public: name == functionName(publicHandler(nil).serve)}
	g.router.RegisterEndpoint(path, description, g.guard(route, handler))
}

func functionName(handler http.HandlerFunc) string {
	return runtime.FuncForPC(reflect.ValueOf(handler).Pointer()).Name()
}

// GuardEndpoints passes each HTTP route, present and future, through guard, and
// returns the server that has them. It must be given the binary's resources,
// while the only routes are Benthos's own.
func GuardEndpoints(res *service.Resources, guard func(Route, http.HandlerFunc) http.HandlerFunc) *http.Server {
	registry := field(managerOf(res), "apiReg")
	server := registry.Interface().(router)
	registry.Set(reflect.ValueOf(guardedRouter{server, guard}))

	descriptions := field(server, "endpoints").Interface().(map[string]string)
	for path, handler := range maps.Clone(field(server, "handlers").Interface().(map[string]http.HandlerFunc)) {
		server.RegisterEndpoint(path, descriptions[path], guard(Route{Path: path, Builtin: true}, handler))
	}
	return field(server, "server").Interface().(*http.Server)
}
