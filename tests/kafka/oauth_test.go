package kafka_test

import (
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const (
	tokenPrefix = "eyJtoken."
	allLogs     = "logger: {level: trace}"
)

// bearerCluster accepts one token at a time. Its refusals repeat the token.
type bearerCluster struct {
	topic
	*testserver.Logins
	valid atomic.Value
}

func startBearerCluster(t *testing.T, extensions ...string) *bearerCluster {
	c := &bearerCluster{topic: topic{testserver.StartFakeKafka(t, kfake.SeedTopics(1, "in")), t, "in"}}
	c.rotate()
	c.Logins = c.ServeOAuth(func(token string, sent []string) error {
		if token != c.valid.Load() || !slices.Equal(sent, extensions) {
			return fmt.Errorf("invalid_token %s", token)
		}
		return nil
	})
	return c
}

func (c *bearerCluster) rotate() string {
	token := tokenPrefix + rand.Text()
	c.valid.Store(token)
	return token
}

func (c *bearerCluster) with(oauth string) string {
	return fmt.Sprintf("brokers: [%q], sasl: {mechanism: oauthbearer, oauth: {%s}}", c.Brokers, oauth)
}

// follow reads the topic "in" without end.
func follow(settings string) string {
	return strings.Replace(readAll("in", settings), "true", "false", 1)
}

func requireNoSecret(t *testing.T, process *testbinary.Process) {
	require.NotContains(t, process.Log(), tokenPrefix)
	require.NotContains(t, process.Log(), secret)
}

func TestOAuthWithAFixedToken(t *testing.T) {
	t.Parallel()
	c := startBearerCluster(t, "identityPoolId=pool-1", "logicalCluster=lkc-1")
	settings := c.with("token: " + c.rotate() + ", extensions: {logicalCluster: lkc-1, identityPoolId: pool-1}")
	pipeline(t, writeOne("record", settings)).Start().Succeeds()
	require.Equal(t, []string{"record"}, pipeline(t, readAll("in", settings)).Start().Succeeds().Lines())
	require.Positive(t, c.Accepted.Load())

	c.rotate()
	for _, config := range []string{readAll("in", settings), writeOne("x", settings)} {
		requireNoSecret(t, pipeline(t, config, allLogs).Start().FailsWith("invalid_token", "give a valid sasl.oauth.token"))
	}
}

func TestATokenFileIsReadAnew(t *testing.T) {
	t.Parallel()
	c := startBearerCluster(t)
	settings := c.with("token_file: token")
	require.NoError(t, c.Fake.CreateTopic("out", 1, nil))
	p := pipeline(t, strings.Replace(follow(settings), stdout, "output: {kafka_producer: {topic: out, "+settings+"}}", 1), allLogs)
	process := p.Start()
	process.AwaitLog("no such file or directory; fix: put the token")
	p.WriteFile("token", "Bearer "+c.rotate())
	process.AwaitLog("with no Bearer")
	p.WriteFile("token", "\ufeff"+c.rotate()+"\r\n")
	c.write(0, "first")
	process.Await("the first record", func() bool { return c.Count(t, "out") == 1 })

	next := c.rotate()
	c.SetDown(false)
	c.write(0, "second")
	process.AwaitLog("put a token that the brokers accept in token")
	p.WriteFile("token", next)
	out := topic{c.Kafka, t, "out"}
	process.Await("the second record", func() bool { return slices.Contains(out.values(), "second") })
	requireNoSecret(t, process.Stop())
}

// issuer gives the cluster's valid token to one client. Its refusals repeat the secret.
type issuer struct {
	*httptest.Server
	issued, expiresIn atomic.Int64
	isDown            atomic.Bool
}

func startIssuer(t *testing.T, c *bearerCluster) *issuer {
	i := &issuer{}
	i.expiresIn.Store(3600)
	i.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		id, password, _ := r.BasicAuth()
		switch {
		case i.isDown.Load():
			http.Error(w, "failed on "+r.Header.Get("Authorization")+" "+tokenPrefix, http.StatusServiceUnavailable)
		case id != "app" || password != secret || r.PostFormValue("grant_type") != "client_credentials" ||
			r.PostFormValue("scope") != "read write" || r.PostFormValue("audience") != "kafka":
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":"invalid_client","error_description":"not %s"}`, r.PostFormValue("client_secret"))
		default:
			i.issued.Add(1)
			fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":%d}`, c.valid.Load(), i.expiresIn.Load())
		}
	}))
	t.Cleanup(i.Close)
	return i
}

func (i *issuer) settings(clientSecret string) string {
	return fmt.Sprintf("token_url: %q, client_id: app, client_secret: %s, scopes: [read, write], params: {audience: kafka}, root_cas_file: ca.pem", i.URL, clientSecret)
}

func (i *issuer) start(t *testing.T, config string) *testbinary.Process {
	p := pipeline(t, config, allLogs)
	p.WriteFile("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.Certificate().Raw})))
	return p.Start()
}

func TestOAuthWithClientCredentials(t *testing.T) {
	t.Parallel()
	c := startBearerCluster(t)
	i := startIssuer(t, c)
	settings := c.with(i.settings(secret))
	i.start(t, writeOne("first", settings)).Succeeds()
	require.Greater(t, c.Accepted.Load(), int64(1))
	require.EqualValues(t, 1, i.issued.Load())

	i.isDown.Store(true)
	process := i.start(t, follow(settings))
	process.AwaitLog("status 503")
	i.isDown.Store(false)
	process.AwaitLines(1)

	// The token is revoked long before its end.
	c.rotate()
	c.SetDown(false)
	c.write(0, "second")
	require.Equal(t, []string{"first", "second"}, process.AwaitLines(2))
	requireNoSecret(t, process.Stop())

	requireNoSecret(t, i.start(t, readAll("in", c.with(i.settings(secret+"-wrong")))).FailsWith("invalid_client", "client_secret"))
	i.start(t, writeOne("x", strings.Replace(settings, ", root_cas_file: ca.pem", "", 1))).FailsWith("sasl.oauth.root_cas_file")
}

func TestATokenIsReplacedBeforeItsSessionEnds(t *testing.T) {
	t.Parallel()
	c := startBearerCluster(t)
	i := startIssuer(t, c)
	i.expiresIn.Store(30)
	c.SessionMillis.Store(1200)
	process := i.start(t, follow(c.with(i.settings(secret)))).AwaitReady()
	issued := i.issued.Load()
	process.Await("new tokens", func() bool { return i.issued.Load() > issued+3 })
	c.write(0, "record")
	process.AwaitLines(1)
	require.NotContains(t, process.Stop().Log(), "level=warn")
}

func TestMistakesInSASLAreNamed(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartFakeKafka(t)
	const bearer, iam = "mechanism: OAUTHBEARER, ", "mechanism: AWS_MSK_IAM, "
	for _, c := range [][2]string{
		{bearer, "exactly one of token, token_file and token_url"},
		{bearer + "oauth: {token: a, token_file: b}", "exactly one of"},
		{bearer + "oauth: {token: 'Bearer " + secret + "'}", "with no Bearer"},
		{bearer + "oauth: {client_id: a, client_secret: " + secret + "}", "needs a URL"},
		{bearer + "oauth: {token_url: 'http://" + freeAddress(t) + "'}", "needs both client_id and client_secret"},
		{bearer + "oauth: {token: a, extensions: {logical_cluster: b}}", "a name has only letters"},
		{bearer + "user: a", "a user or password needs one of PLAIN"},
		{"oauth: {token: a}", "the oauth settings need OAUTHBEARER"},
		{"aws: {profile: a}", "the aws settings need AWS_MSK_IAM"},
		{iam + "aws: {access_key_id: a}", "needs both access_key_id and secret_access_key"},
		{iam + "aws: {profile: a, access_key_id: b, secret_access_key: " + secret + "}", "cannot be combined with a key"},
	} {
		p := withOnlyOwnAWSKeys(t, readAll("in", fmt.Sprintf("brokers: [%q], sasl: {%s}", cluster.Brokers, c[0])), keysIn(firstKeys)...)
		requireNoSecret(t, p.Start().FailsWith(c[1]))
	}
}
