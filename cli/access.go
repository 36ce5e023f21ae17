package cli

import (
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"os"
	"regexp"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/secret"
)

const envAdminToken = "SLUICE_ADMIN_TOKEN"

var (
	// reportsOnly goes by a route's description, since users choose the paths of
	// http_server. Any other route of Benthos's is taken to change state.
	reportsOnly = regexp.MustCompile(`^(Ping me|Returns the service version|Returns this map of endpoints|Exposes service-wide metrics|Returns 200 OK if)`)
	// textRoutes answer with configs, or with errors that quote them.
	textRoutes = regexp.MustCompile(`^/(streams|resources|debug/config)\b|/ready$|/(inputs|outputs)/\{id\}$`)
)

// access decides who may use Benthos's HTTP routes.
type access struct {
	token string
	// trusted is set if callers are local, or have passed http.basic_auth.
	trusted, allowsOtherSites bool
}

func readAccess(conf *service.ParsedConfig) (access, error) {
	f := fields.Read(conf).Object("http")
	a := access{
		token:            strings.TrimSpace(os.Getenv(envAdminToken)),
		trusted:          isLoopback(f.String("address")),
		allowsOtherSites: f.Object("cors").Bool("enabled"),
	}
	secret.Learn(envAdminToken, a.token)
	if f.Object("basic_auth").Bool("enabled") {
		a.token, a.trusted = "", true // both need the Authorization header
	}
	return a, f.Err()
}

// isLoopback goes by the listening address and not by the caller's, which is
// local for everyone behind a sidecar proxy.
func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || ip.IsLoopback()
}

func (a access) guard(path, description string, handler http.HandlerFunc) http.HandlerFunc {
	if textRoutes.MatchString(path) {
		handler = redacting(handler)
	}
	if reportsOnly.MatchString(description) {
		return handler
	}
	if !a.allowsOtherSites {
		// Or any page in a browser on this machine could create a stream.
		handler = http.NewCrossOriginProtection().Handler(handler).ServeHTTP
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if refusal := a.refusal(r); refusal != "" {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, refusal, http.StatusUnauthorized)
			return
		}
		if a.token != "" {
			r.Header.Del("Authorization") // an http_server input would copy it into metadata
		}
		handler(w, r)
	}
}

func (a access) refusal(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	switch {
	case a.token == "" && a.trusted:
		return ""
	case a.token == "":
		return "this server listens beyond loopback, so this route is off; fix: start it with " + envAdminToken + " set, and send that as a bearer token"
	case !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(strings.TrimSpace(token)), []byte(a.token)) != 1:
		return "this route needs the header `Authorization: Bearer` with the value of " + envAdminToken
	}
	return ""
}
