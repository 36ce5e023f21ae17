// Package kafkaclient is what the components that speak Kafka's protocol share:
// connection settings, the client's log and the classes of its errors.
package kafkaclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/sluice/sluice/internal/failure"
)

// dialTimeout is below RequestTimeout, so that a request can name it as the cause.
const dialTimeout = 5 * time.Second

// Connection says how to reach a cluster. Only Brokers is required.
type Connection struct {
	Brokers  []string
	ClientID string
	// TLS is called for each new connection, so rotated files take effect.
	TLS  func() (*tls.Config, error)
	SASL sasl.Mechanism
}

// Client is a franz-go client that remembers why it last failed.
type Client struct {
	*kgo.Client
	Admin *kadm.Client
	log   *logBridge
}

// Open makes a client, with options applied after the connection's own.
func (c Connection) Open(log *service.Logger, options ...kgo.Opt) (*Client, error) {
	bridge := &logBridge{log: log}
	bridge.login, _ = c.SASL.(*login)
	own := []kgo.Opt{
		kgo.SeedBrokers(c.Brokers...), kgo.ClientID(cmp.Or(c.ClientID, "sluice")), kgo.WithLogger(bridge), kgo.WithHooks(bridge),
		kgo.Dialer(c.dial), kgo.DisableClientMetrics(),
		// The default of 5 s is how long a moved leader would stall a partition.
		kgo.MetadataMinAge(250 * time.Millisecond),
	}
	if c.SASL != nil {
		own = append(own, kgo.SASL(c.SASL))
	}
	client, err := kgo.NewClient(append(own, options...)...)
	if err != nil {
		return nil, failure.Stopf("the Kafka settings are not valid: %w", err)
	}
	return &Client{Client: client, Admin: kadm.NewClient(client), log: bridge}, nil
}

func (c Connection) dial(ctx context.Context, network, address string) (net.Conn, error) {
	plain := &net.Dialer{Timeout: dialTimeout}
	if c.TLS == nil {
		return plain.DialContext(ctx, network, address)
	}
	config, err := c.TLS()
	if err != nil {
		return nil, err
	}
	conn, err := (&tls.Dialer{NetDialer: plain, Config: config}).DialContext(ctx, network, address)
	if failed, isNetwork := errors.AsType[*net.OpError](err); err == nil || isNetwork && failed.Op == "dial" {
		return conn, err
	}
	return nil, fmt.Errorf("%w with %s: %w", errHandshake, address, err)
}

// Trouble returns the last failure since a time that the client retried by
// itself, or nil. It explains a request that ended only with a timeout.
func (c *Client) Trouble(since time.Time) error {
	if last := c.log.last.Load(); last != nil && last.at.After(since) {
		return last.err
	}
	return nil
}

// RequestTimeout bounds a request with the client's own retries of it.
const RequestTimeout = 10 * time.Second

// Do runs requests within RequestTimeout, and classifies their failure.
func (c *Client) Do(ctx context.Context, work string, requests func(context.Context) error) error {
	started := time.Now()
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	return Classify(work, c.Explain(requests(ctx), started))
}

// Explain replaces a bare timeout or hang-up with what caused it, and gives a
// refused login the fix for its kind of credentials.
func (c *Client) Explain(err error, since time.Time) error {
	timedOut, hungUp := errors.Is(err, context.DeadlineExceeded), errors.Is(err, io.EOF)
	switch cause := c.Trouble(since); {
	case timedOut && cause != nil:
		return fmt.Errorf("timed out after: %w", cause)
	case timedOut:
		return errors.New("no answer from the broker in time")
	case hungUp && errors.Is(cause, errHungUpOnSASL):
		return cause
	}
	return c.log.login.explain(err)
}

type trouble struct {
	err error
	at  time.Time
}

// logBridge logs at debug level, because components report each failure
// themselves, with its fix.
type logBridge struct {
	log   *service.Logger
	login *login // nil with a password, or no SASL
	last  atomic.Pointer[trouble]
}

var _ kgo.HookBrokerRead = (*logBridge)(nil)

// OnBrokerRead notes a hang-up on the credentials, which the client does not log.
func (b *logBridge) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if key == kmsg.SASLAuthenticate.Int16() && errors.Is(err, io.EOF) {
		b.last.Store(&trouble{err: errHungUpOnSASL, at: time.Now()})
	}
}

func (*logBridge) Level() kgo.LogLevel { return kgo.LogLevelInfo }

func (b *logBridge) Log(level kgo.LogLevel, text string, pairs ...any) {
	var details strings.Builder
	for i := 0; i+1 < len(pairs); i += 2 {
		value := pairs[i+1]
		if err, ok := value.(error); ok {
			err = b.login.explain(err)
			value = err
			if level <= kgo.LogLevelWarn {
				b.last.Store(&trouble{err: err, at: time.Now()})
			}
		}
		fmt.Fprintf(&details, " %v=%v", pairs[i], value)
	}
	b.log.Debugf("Kafka client: %s;%s", text, b.login.mask(details.String()))
}
