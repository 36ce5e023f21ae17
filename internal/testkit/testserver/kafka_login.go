package testserver

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Logins answers for a SASL mechanism that kfake lacks. It cannot tell connections
// apart, so a client that never logs in is served too: tests check Accepted.
type Logins struct {
	Accepted, Refused atomic.Int64
	// SessionMillis, if set, makes clients log in again before so long has passed.
	SessionMillis atomic.Int64
}

// serveLogins refuses a login with the text of step's error.
func (k *Kafka) serveLogins(mechanism string, step func(message []byte) (challenge []byte, isDone bool, err error)) *Logins {
	logins := &Logins{}
	k.Fake.ControlKey(kmsg.SASLHandshake.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		k.Fake.KeepControl()
		response := r.ResponseKind().(*kmsg.SASLHandshakeResponse)
		response.SupportedMechanisms = []string{mechanism}
		if r.(*kmsg.SASLHandshakeRequest).Mechanism != mechanism {
			response.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		}
		return response, nil, true
	})
	k.Fake.ControlKey(kmsg.SASLAuthenticate.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		k.Fake.KeepControl()
		response := r.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		challenge, isDone, err := step(r.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes)
		response.SASLAuthBytes = challenge
		if err != nil {
			logins.Refused.Add(1)
			response.ErrorCode, response.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new(err.Error())
		} else if isDone {
			logins.Accepted.Add(1)
			response.SessionLifetimeMillis = logins.SessionMillis.Load()
		}
		return response, nil, true
	})
	return logins
}

var bearerMessage = regexp.MustCompile(`^n,,\x01auth=Bearer ([-_~+/.a-zA-Z0-9]+=*)\x01((?:[A-Za-z]+=[!-~ \t\r\n]+\x01)*)\x01$`)

// ServeOAuth takes OAUTHBEARER logins. As in Kafka, a bad token gets a challenge that
// holds the error, and the failure follows the client's answer to that.
func (k *Kafka) ServeOAuth(validate func(token string, extensions []string) error) *Logins {
	lastRefusal := errors.New("Authentication failed during authentication due to invalid credentials with SASL mechanism OAUTHBEARER") //nolint:staticcheck // the broker's words
	malformed := lastRefusal
	return k.serveLogins("OAUTHBEARER", func(message []byte) ([]byte, bool, error) {
		parts := bearerMessage.FindStringSubmatch(string(message))
		switch {
		case string(message) == "\x01":
			return nil, false, lastRefusal
		case parts == nil:
			return nil, false, malformed
		}
		invalid := validate(parts[1], strings.FieldsFunc(parts[2], func(r rune) bool { return r == 1 }))
		if invalid == nil {
			return nil, true, nil
		}
		challenge, _ := json.Marshal(map[string]string{"status": invalid.Error()}) // strings cannot fail
		lastRefusal = errors.New(string(challenge))
		return challenge, false, nil
	})
}

// ServeIAM takes AWS_MSK_IAM logins that are signed with the current keys. It signs the
// same request with the AWS SDK's signer, which shares no code with the client's.
func (k *Kafka) ServeIAM(region string, keys func() aws.Credentials) *Logins {
	return k.serveLogins("AWS_MSK_IAM", func(message []byte) ([]byte, bool, error) {
		var sent map[string]string
		if json.Unmarshal(message, &sent) != nil || !isSigned(sent, region, keys()) {
			// MSK repeats nothing. This does, so that tests see whether it is masked.
			return nil, false, errors.New("[request-id]: Access denied to " + sent["x-amz-credential"] + " " + sent["x-amz-security-token"])
		}
		return []byte(`{"version":"2020_10_22","request-id":"request-id"}`), true, nil
	})
}

func isSigned(sent map[string]string, region string, keys aws.Credentials) bool {
	signedAt, err := time.Parse("20060102T150405Z", sent["x-amz-date"])
	if err != nil || time.Since(signedAt).Abs() > 15*time.Minute || sent["version"] != "2020_10_22" || sent["host"] != "127.0.0.1" {
		return false
	}
	query := url.Values{"Action": {"kafka-cluster:Connect"}, "X-Amz-Expires": {sent["x-amz-expires"]}}
	request := &http.Request{Method: http.MethodGet, Header: http.Header{}, URL: &url.URL{Scheme: "https", Host: sent["host"], Path: "/", RawQuery: query.Encode()}}
	noBody := sha256.Sum256(nil)
	signed, _, err := v4.NewSigner().PresignHTTP(context.Background(), keys, request, hex.EncodeToString(noBody[:]), "kafka-cluster", region, signedAt)
	if err != nil {
		return false
	}
	_, signedQuery, _ := strings.Cut(signed, "?")
	want, _ := url.ParseQuery(signedQuery)
	for name := range want {
		if sent[strings.ToLower(name)] != want.Get(name) {
			return false
		}
	}
	return want.Has("X-Amz-Signature")
}
