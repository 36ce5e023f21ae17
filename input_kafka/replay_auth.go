package inputkafka

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
)

const (
	fieldWellKnownURL    = "well_known_url"
	fieldAudience        = "audience"
	fieldUnauthenticated = "allow_unauthenticated"

	envWellKnownURL = "AZURE_APP_WELL_KNOWN_URL"
	envAudience     = "AZURE_APP_CLIENT_ID"
)

var (
	errUnauthorized = errors.New("unauthorized")
	providerClient  = &http.Client{Timeout: 10 * time.Second}
)

// authenticator checks bearer tokens. It asks the provider only when a request comes,
// so the provider's outage does not keep the input from reading.
type authenticator struct {
	wellKnownURL, audience string
	verifier               atomic.Pointer[oidc.IDTokenVerifier]
}

func readAuthenticator(f fields.Reader) *authenticator {
	address, audience := f.String(fieldWellKnownURL), f.String(fieldAudience)
	if f.Bool(fieldUnauthenticated) {
		if address+audience != "" {
			f.Check(fieldUnauthenticated, fmt.Errorf("cannot be combined with %s or %s", fieldWellKnownURL, fieldAudience))
		}
		return nil
	}
	a := &authenticator{
		wellKnownURL: strings.TrimSpace(cmp.Or(address, os.Getenv(envWellKnownURL))),
		audience:     strings.TrimSpace(cmp.Or(audience, os.Getenv(envAudience))),
	}
	if parsed, err := url.Parse(a.wellKnownURL); a.wellKnownURL != "" && (err != nil || parsed.Host == "") {
		f.Check(fieldWellKnownURL, fmt.Errorf("this, or %s, must be a URL that starts with https://", envWellKnownURL))
	}
	if a.wellKnownURL == "" || a.audience == "" {
		f.Check(fieldEnabled, failure.Stopf("replay would be open to anyone").
			WithFix("set %s and %s (or %s and %s), or %s: true", fieldWellKnownURL, fieldAudience, envWellKnownURL, envAudience, fieldUnauthenticated))
	}
	return a
}

// identify returns the subject of the request's token.
func (a *authenticator) identify(ctx context.Context, header http.Header) (string, error) {
	scheme, token, _ := strings.Cut(cmp.Or(header.Get("Azure-Authorization"), header.Get("Authorization")), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return "", fmt.Errorf("%w: no bearer token", errUnauthorized)
	}
	verifier, err := a.discover(ctx)
	if err != nil {
		return "", err
	}
	verified, err := verifier.Verify(ctx, strings.TrimSpace(token))
	if err != nil {
		return "", fmt.Errorf("%w: %w", errUnauthorized, err)
	}
	return verified.Subject, nil
}

// discover reads the document itself, since go-oidc can only derive its address
// from an issuer, and Azure's differ.
func (a *authenticator) discover(ctx context.Context) (*oidc.IDTokenVerifier, error) {
	if verifier := a.verifier.Load(); verifier != nil {
		return verifier, nil
	}
	provider, err := a.fetchProvider(ctx)
	if named, ok := errors.AsType[*url.Error](err); ok {
		err = named.Err // the address may hold a secret
	}
	if err != nil {
		return nil, failure.Retryf("reading the OpenID Connect discovery document: %w", err).
			WithFix("check %s.%s or %s", fieldReplay, fieldWellKnownURL, envWellKnownURL)
	}
	keysContext := oidc.ClientContext(context.Background(), providerClient)
	a.verifier.Store(provider.NewProvider(keysContext).Verifier(&oidc.Config{ClientID: a.audience}))
	return a.verifier.Load(), nil
}

func (a *authenticator) fetchProvider(ctx context.Context) (provider oidc.ProviderConfig, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.wellKnownURL, nil)
	if err != nil {
		return provider, err
	}
	response, err := providerClient.Do(request)
	if err != nil {
		return provider, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&provider)
	if err != nil || provider.IssuerURL == "" || provider.JWKSURL == "" {
		return provider, fmt.Errorf("the answer, with status %s, names no issuer and jwks_uri", response.Status)
	}
	return provider, nil
}
