package httpclient

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
)

func build(t *testing.T, yaml string, args ...any) (*Client, error) {
	conf, err := service.NewConfigSpec().Fields(Fields("")...).ParseYAML(fmt.Sprintf(yaml, args...), nil)
	require.NoError(t, err)
	f := fields.Read(conf)
	c := New(f, "the peer", "")
	return c, f.Err()
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func TestRequestCarriesTheSettingsAndErrorsDoNot(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintln(w, r.Method, r.URL, user, password, r.Header.Get("X-Key"), r.Header.Get("Content-Type"))
	})
	c, err := build(t, "{url: '%s/base/?key=SECRET1', headers: {x-key: SECRET2}}", strings.Replace(server.URL, "//", "//ann:SECRET%2F3@", 1))
	require.NoError(t, err)
	reply, err := c.Do(t.Context(), Request{Path: "a%2Fb", Query: url.Values{"db": {"x&y"}}, ContentType: "text/plain"})
	require.NoError(t, err)
	require.Equal(t, "POST /base/a%2Fb?key=SECRET1&db=x%26y ann SECRET/3 SECRET2 text/plain\n", string(reply.Body))
	require.NotContains(t, c.Failure(reply).Error(), "SECRET")
	require.ErrorContains(t, c.Failure(reply), "401 Unauthorized")

	server.Close()
	_, err = c.Do(t.Context(), Request{})
	require.ErrorContains(t, err, "no answer from the peer at "+server.URL)
	require.NotContains(t, err.Error(), "SECRET")
	require.Equal(t, failure.Retry, failure.ClassOf(err))
}

func TestBadSettingsAreRefusedWithoutTheirSecrets(t *testing.T) {
	for _, yaml := range []string{
		"url: 'http://u:SECRET/x@host'", "url: 'http://u:12#SECRET@host'", "url: 'u:SECRET@host'", "url: 'http://u:SECRET%zz@host'",
		`{url: "http://h", headers: {A: "SECRET\nB: c"}}`, `{url: "http://h", headers: {"A: SECRET": x}}`,
		`{url: "http://h", token: "SECRET\nx"}`, `{url: "http://h", token: SECRET, user: u}`, `{url: "http://u:SECRET@h", user: u}`,
	} {
		_, err := build(t, "%s", yaml)
		require.Error(t, err, yaml)
		require.NotContains(t, err.Error(), "SECRET")
	}
}

func TestStatusesAreClassed(t *testing.T) {
	c, err := build(t, "url: http://h")
	require.NoError(t, err)
	for status := 300; status < 600; status++ {
		want := failure.Retry
		if status == 400 || status == 413 || status == 422 {
			want = failure.Reject
		}
		require.Equal(t, want, c.Failure(Reply{Status: status}).Class, status)
	}
	require.Equal(t, 7*time.Second, c.Failure(Reply{Status: 429, Header: http.Header{"Retry-After": {"7"}}}).After)
	now := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	require.Equal(t, time.Minute, retryAfter("Wed, 01 Jan 2025 00:01:00 GMT", now))
	require.Equal(t, longestRetryAfter, retryAfter("4000000000", now))
	require.Zero(t, retryAfter("soon", now))
}

func TestRedirectsAreNotFollowedAndSilenceTimesOut(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/", http.StatusFound)
			return
		}
		<-r.Context().Done()
	})
	c, err := build(t, "url: %s", server.URL)
	require.NoError(t, err)
	reply, err := c.Do(t.Context(), Request{Path: "moved"})
	require.NoError(t, err)
	require.ErrorContains(t, c.Failure(reply), "redirects are not followed")

	c.timeout = 10 * time.Millisecond
	_, err = c.Do(t.Context(), Request{})
	require.ErrorContains(t, err, "raise timeout")
}

func TestTLSTrustsOnlyTheGivenCA(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization"))
	}))
	defer server.Close()
	c, err := build(t, "url: %s", server.URL)
	require.NoError(t, err)
	_, err = c.Do(t.Context(), Request{})
	require.ErrorContains(t, err, "root_cas_file")

	c, err = build(t, "url: %s", strings.Replace(server.URL, "https", "http", 1))
	require.NoError(t, err)
	refusal, err := c.Do(t.Context(), Request{})
	require.NoError(t, err)
	require.Equal(t, failure.Retry, c.Failure(refusal).Class, "a wrong scheme is no fault of the data")

	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	c, err = build(t, "{url: %q, token: abc, tls: {root_cas: %q}}", server.URL, ca)
	require.NoError(t, err)
	reply, err := c.Do(t.Context(), Request{})
	require.NoError(t, err)
	require.Equal(t, "Bearer abc", string(reply.Body))
}
