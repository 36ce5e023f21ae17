package sluice

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
)

type routes struct {
	mux   http.ServeMux
	paths []string
}

var (
	guardedRoutes, publicRoutes routes

	ownPaths = []string{"/", "/isalive", "/isready", "/message/replay", "/metrics", "/ping", "/ready", "/status", "/streams"}
	// toBenthosPath turns net/http's wildcards into those of Benthos's router.
	toBenthosPath = strings.NewReplacer("...}", ":.*}", "{$}", "")
)

// HandleFunc adds a route to the binary's HTTP server. The pattern is that of
// [http.ServeMux], such as "POST /orders/{id}". If the server listens beyond
// loopback, callers need the bearer token in SLUICE_ADMIN_TOKEN.
//
// Call it before [Main]. It panics if the pattern is invalid or taken.
func HandleFunc(pattern string, handler http.HandlerFunc) {
	guardedRoutes.add(pattern, handler, publicRoutes.paths)
}

// HandlePublicFunc is [HandleFunc] for a route that anyone may call, or that
// authenticates its callers itself. One path cannot be used with both.
func HandlePublicFunc(pattern string, handler http.HandlerFunc) {
	publicRoutes.add(pattern, handler, guardedRoutes.paths)
}

func (r *routes) add(pattern string, handler http.HandlerFunc, taken []string) {
	r.mux.Handle(pattern, handler)
	path := toBenthosPath.Replace(pattern[strings.Index(pattern, "/"):])
	if slices.Contains(ownPaths, path) || slices.Contains(taken, path) {
		panic(fmt.Sprintf("sluice: the route %q would hide another: choose another path", pattern))
	}
	r.paths = append(r.paths, path)
}

func serveRoutes(conf *service.ParsedConfig) error {
	for _, path := range guardedRoutes.paths {
		engine.RegisterGuardedEndpoint(conf.Resources(), path, "A route of this program.", guardedRoutes.mux.ServeHTTP)
	}
	for _, path := range publicRoutes.paths {
		engine.RegisterEndpoint(conf.Resources(), path, "A public route of this program.", publicRoutes.mux.ServeHTTP)
	}
	return nil
}
