package cli

import (
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/secret"
)

const envAdminToken = "SLUICE_ADMIN_TOKEN"

// textRoutes answer with configs, or with errors that quote them.
var textRoutes = regexp.MustCompile(`^/(streams|resources|debug/config)\b|/ready$|/(inputs|outputs)/\{id\}$`)

// onlyReports lists the routes that are open to all. Any other is taken to change state.
func onlyReports(route engine.Route) bool {
	isReport := slices.Contains([]string{"/ping", "/version", "/endpoints", "/metrics", "/stats"}, route.Path)
	return route.Builtin && (isReport || strings.HasSuffix(route.Path, "/ready")) // each stream has its own /ready
}

// access decides who may use Benthos's HTTP routes.
type access struct {
	token string
	// hasLogin is set if every caller has passed http.basic_auth.
	onLoopback, hasLogin, allowsOtherSites bool
}

func adminToken() string {
	token := strings.TrimSpace(os.Getenv(envAdminToken))
	secret.Learn(envAdminToken, token)
	return token
}

func readAccess(conf *service.ParsedConfig) (access, error) {
	f := fields.Read(conf).Object("http")
	a := access{
		token:            adminToken(),
		onLoopback:       isLoopback(f.String("address")),
		allowsOtherSites: f.Object("cors").Bool("enabled"),
	}
	if f.Object("basic_auth").Bool("enabled") {
		a.token, a.hasLogin = "", true // both need the Authorization header
	}
	return a, f.Err()
}

// isLoopback takes a host with or without a port.
func isLoopback(address string) bool {
	host := (&url.URL{Host: address}).Hostname()
	ip, _ := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || ip.IsLoopback()
}

// isLocal goes by the listening address and not by the caller's, which is local
// for everyone behind a sidecar proxy. A web page can point its own name at
// 127.0.0.1, but its requests still carry that name as their Host.
func (a access) isLocal(r *http.Request) bool { return a.onLoopback && isLoopback(r.Host) }

func (a access) hasToken(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return a.token != "" && strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare([]byte(strings.TrimSpace(token)), []byte(a.token)) == 1
}

// mayReadData reports whether an open route may show what can hold a row's values.
func (a access) mayReadData(r *http.Request) bool { return a.hasLogin || a.isLocal(r) || a.hasToken(r) }

func (a access) guard(route engine.Route, handler http.HandlerFunc) http.HandlerFunc {
	if route.Public {
		return a.refusingOtherHosts(handler)
	}
	if textRoutes.MatchString(route.Path) {
		handler = redacting(handler)
	}
	if onlyReports(route) {
		return handler
	}
	if !a.allowsOtherSites {
		// Or any page in a browser on this machine could create a stream.
		handler = http.NewCrossOriginProtection().Handler(handler).ServeHTTP
	}
	return a.refusingOtherHosts(func(w http.ResponseWriter, r *http.Request) {
		if isOpen := a.hasLogin || a.onLoopback && a.token == ""; !isOpen && !a.hasToken(r) {
			a.askForToken(w)
			return
		}
		if a.token != "" {
			r.Header.Del("Authorization") // an http_server input would copy it into metadata
		}
		handler(w, r)
	})
}

func (a access) refusingOtherHosts(handler http.HandlerFunc) http.HandlerFunc {
	isUnguarded := a.onLoopback && a.token == "" && !a.hasLogin
	return func(w http.ResponseWriter, r *http.Request) {
		if isUnguarded && !a.isLocal(r) {
			http.Error(w, "this request's Host is not a loopback address; fix: call it as 127.0.0.1 or localhost, or "+startWithToken, http.StatusForbidden)
			return
		}
		handler(w, r)
	}
}

const startWithToken = "start the server with " + envAdminToken + " set, and send that as a bearer token"

func (a access) askForToken(w http.ResponseWriter) {
	refusal := "this route needs the header `Authorization: Bearer` with the value of " + envAdminToken
	if a.token == "" {
		refusal = "this route is off for callers beyond loopback; fix: " + startWithToken
	}
	w.Header().Set("WWW-Authenticate", "Bearer")
	http.Error(w, refusal, http.StatusUnauthorized)
}
