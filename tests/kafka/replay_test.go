package kafka_test

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func freeAddress(t *testing.T) string { return fmt.Sprint("127.0.0.1:", testserver.FreePort(t)) }

// post takes headers as name, value.
func post(t *testing.T, url, body string, header ...string) (status int, answer string) {
	request := must(http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body)))
	if len(header) > 0 {
		request.Header.Set(header[0], header[1])
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func replayBody(topic string, partition, offset, count int) string {
	return fmt.Sprintf(`{"topic":%q,"partition":%d,"offset":%d,"count":%d}`, topic, partition, offset, count)
}

func TestReplay(t *testing.T) {
	t.Parallel()
	in, address := newTopic(t, testserver.StartKafka(t), 1), freeAddress(t)
	in.write(0, numbers("", 0, 700)...)
	_, err := in.admin().DeleteRecords(t.Context(), kadm.Offsets{in.name: {0: {Topic: in.name, At: 5}}})
	require.NoError(t, err)
	out := newSink(t, func(batch []string) bool { return batch[0] != "replayed 640" })
	process := pipeline(t, "http: {address: "+address+"}",
		in.input("start_from: latest, commit_period: 10ms, replay: {enabled: true, allow_unauthenticated: true, max_count: 600}"),
		mapping(`root = if @kafka_replay == true && @kafka_offset == 650 { throw("bad") } else if @kafka_replay == true { "replayed " + content() }`),
		out.output()).Start().AwaitReady()
	url := "http://" + address + "/message/replay"

	for _, c := range []struct {
		body             string
		status, from, to int
	}{
		{replayBody(in.name, 0, 10, 3), http.StatusOK, 10, 13},
		{"\ufeff" + strings.Replace(replayBody(in.name, 0, 10, 3), `,"count":3`, "\r\n", 1), http.StatusOK, 10, 11},
		{replayBody(in.name, 0, 0, 600), http.StatusOK, 5, 605},
		{replayBody(in.name, 0, 698, 10), http.StatusOK, 698, 700},
		{replayBody(in.name, 0, 700, 10), http.StatusOK, 700, 700},
		{replayBody(in.name, 0, 9000, 10), http.StatusOK, 9000, 9000},
		{replayBody(in.name, 0, 645, 10), http.StatusUnprocessableEntity, 645, 650},
		{replayBody(in.name, 0, 640, 2), http.StatusServiceUnavailable, 640, 640},
	} {
		before := len(out.written())
		status, text := post(t, url, c.body)
		require.Equal(t, c.status, status, text)
		require.Contains(t, text, fmt.Sprintf(`{"delivered":%d,"next_offset":%d`, c.to-c.from, c.to))
		require.Equal(t, numbers("replayed ", c.from, c.to), append([]string(nil), out.written()[before:]...))
	}

	before := len(out.written())
	for body, want := range map[string]int{
		replayBody(newTopic(t, in.Kafka, 1).name, 0, 0, 1): http.StatusForbidden,
		replayBody(in.name, 1, 0, 1):                       http.StatusNotFound,
		replayBody(in.name, 0, 0, 601):                     http.StatusBadRequest,
		replayBody(in.name, 0, 0, 0):                       http.StatusBadRequest,
		replayBody(in.name, 0, -1, 1):                      http.StatusBadRequest,
		replayBody(in.name, 0, 9, 1) + "}":                 http.StatusBadRequest,
		`{"topic":"` + in.name + `","offset":0}`:           http.StatusBadRequest,
		strings.Repeat("[", 5000):                          http.StatusBadRequest,
	} {
		status, text := post(t, url, body)
		require.Equal(t, want, status, "%.80s: %s", body, text)
	}

	in.write(0, "live")
	process.Await("the live record", out.holds(before+1))
	process.Stop()
	require.Equal(t, []string{"live"}, out.written()[before:])
	require.Equal(t, map[int32]int64{0: 701}, in.committed())
}

func TestReplayIsOffUntilEnabled(t *testing.T) {
	t.Parallel()
	in, address := newTopic(t, testserver.StartKafka(t), 1), freeAddress(t)
	pipeline(t, "http: {address: "+address+"}", in.input(""), stdout).Start().AwaitReady()
	status, _ := post(t, "http://"+address+"/message/replay", replayBody(in.name, 0, 0, 1))
	require.Equal(t, http.StatusNotFound, status)
}

func TestTheReplayExampleTakesOnlyValidTokens(t *testing.T) {
	t.Parallel()
	const issuer, audience = "https://login.example.com/tenant/v2.0", "client-id"
	key, otherKey := must(rsa.GenerateKey(rand.Reader, 2048)), must(rsa.GenerateKey(rand.Reader, 2048))
	var providerUp atomic.Bool
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !providerUp.Load() {
			w.WriteHeader(http.StatusBadGateway)
		} else if r.URL.Path == "/keys" {
			_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public(), KeyID: "one", Use: "sig"}}})
		} else {
			fmt.Fprintf(w, `{"issuer":%q,"jwks_uri":"http://%s/keys","id_token_signing_alg_values_supported":["RS256"]}`, issuer, r.Host)
		}
	}))
	defer provider.Close()
	bearer := func(key *rsa.PrivateKey, changes map[string]any) string {
		claims := map[string]any{"iss": issuer, "aud": audience, "sub": "operator", "exp": time.Now().Add(time.Hour).Unix()}
		maps.Copy(claims, changes)
		maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
		signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: jose.JSONWebKey{Key: key, KeyID: "one"}}, nil))
		return "Bearer " + must(jwt.Signed(signer).Claims(claims).Serialize())
	}

	in, address := newTopic(t, testserver.StartKafka(t), 1), freeAddress(t)
	in.write(0, "first", "second")
	process := example(t, "kafka_replay.yaml", "KAFKA_BROKERS="+in.Brokers, "KAFKA_TOPIC="+in.name, "KAFKA_GROUP="+in.name, "HTTP_ADDRESS="+address,
		"AZURE_APP_WELL_KNOWN_URL="+provider.URL+"/tenant/v2.0/.well-known/openid-configuration", "AZURE_APP_CLIENT_ID="+audience).Start()
	process.AwaitLines(2)
	url, body, valid := "http://"+address+"/message/replay", replayBody(in.name, 0, 0, 1), bearer(key, nil)

	status, _ := post(t, url, body, "Authorization", valid)
	require.Equal(t, http.StatusServiceUnavailable, status)
	providerUp.Store(true)
	for name, header := range map[string]string{
		"missing":        "",
		"not a token":    "Bearer x",
		"expired":        bearer(key, map[string]any{"exp": time.Now().Add(-time.Minute).Unix()}),
		"everlasting":    bearer(key, map[string]any{"exp": nil}),
		"not yet valid":  bearer(key, map[string]any{"nbf": time.Now().Add(30 * time.Minute).Unix()}),
		"wrongly signed": bearer(otherKey, nil),
		"unsigned":       "Bearer " + base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(valid, ".")[1] + ".",
		"wrong audience": bearer(key, map[string]any{"aud": "another"}),
		"wrong issuer":   bearer(key, map[string]any{"iss": "https://login.example.com/another/v2.0"}),
	} {
		status, text := post(t, url, body, "Authorization", header)
		require.Equal(t, http.StatusUnauthorized, status, "%s: %s", name, text)
	}
	for _, name := range []string{"Authorization", "azure-authorization"} {
		status, text := post(t, url, body, name, valid)
		require.Equal(t, http.StatusOK, status, text)
	}
	require.Equal(t, []string{"first", "second", "replayed: first", "replayed: first"}, process.Stop().Lines())
	require.Equal(t, map[int32]int64{0: 2}, in.committed())
	require.NotContains(t, process.Log(), strings.Split(valid, ".")[2])
}

func TestACallerIsToldNoSecretAndNoValue(t *testing.T) {
	t.Parallel()
	in, address, events := newTopic(t, testserver.StartKafka(t), 1), freeAddress(t), freeAddress(t)
	in.write(0, "card 4111")
	refuses := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.Copy(w, r.Body)
	}))
	defer refuses.Close()
	process := pipeline(t, "http: {address: "+address+"}",
		in.input("start_from: latest, replay: {enabled: true, allow_unauthenticated: true}, channel_inputs: [{http_server: {address: '"+events+"'}}]"),
		fmt.Sprintf("output: {http_client: {url: %q, retries: 0}}", refuses.URL+"/?token=t0ken-value")).Start().AwaitReady()
	process.Await("the HTTP input", listens(events))
	for url, body := range map[string]string{address + "/message/replay": replayBody(in.name, 0, 0, 1), events + "/post": "card 4111"} {
		_, text := post(t, "http://"+url, body)
		require.Contains(t, text, "was rejected; the log says why")
		require.NotRegexp(t, "card|t0ken", text)
	}
	process.AwaitLog("card 4111")
	require.NotContains(t, process.Log(), "t0ken")
}
