// Package redisclient is what the components that use Redis share: connection
// settings for a single server, Sentinel and Cluster, and the classes of errors.
package redisclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/fields"
)

const (
	fieldURL        = "url"
	fieldKind       = "kind"
	fieldMasterName = "master_name"
	fieldUser       = "user"
	fieldPassword   = "password"
	fieldTimeout    = "timeout"
	fieldTLS        = "tls"

	kindSingle   = "single"
	kindSentinel = "sentinel"
	kindCluster  = "cluster"

	// noRetries leaves retrying to the caller, which knows what may be repeated.
	noRetries = -1
)

var kinds = []string{kindSingle, kindSentinel, kindCluster}

// errBadURL replaces the parser's errors, which quote the URL or pieces of it.
var errBadURL = errors.New("it is not redis://[user:password@]host:port[/database] with options that go-redis knows; a password with special characters goes in the field password")

// go-redis would write each failure to stderr, outside the pipeline's log.
func init() { logging.Disable() }

// Fields are the connection settings that Read reads.
func Fields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringField(fieldURL).
			Description("`redis://[user:password@]host:port[/database]`, or `rediss://` for TLS. For Sentinel and Cluster, add further addresses as `?addr=host:port&addr=host:port`; a password in a Sentinel URL is the sentinels' own.").
			Example("redis://localhost:6379").Secret(),
		fields.NewEnum(fieldKind, kinds...).Description("What the URL leads to.").Default(kindSingle),
		fields.NewText(fieldMasterName, "The name under which the sentinels know the master."),
		fields.NewText(fieldUser, "The ACL user on the servers that hold the data."),
		fields.NewText(fieldPassword, "That user's password. Unlike one in the URL, it needs no escaping.").Secret(),
		fields.NewDuration(fieldTimeout).Description("How long to wait for a connection or an answer.").Default("5s").Advanced(),
		service.NewTLSToggledField(fieldTLS).Description("TLS settings. Giving any of them turns TLS on, as `rediss://` does."),
	}
}

type settings struct {
	url, masterName, user, password string
	timeout                         time.Duration
	tls                             *tls.Config
}

// Read makes a client from Fields.
func Read(f fields.Reader) (*Client, error) {
	s := settings{
		url: strings.TrimSpace(f.String(fieldURL)), masterName: f.String(fieldMasterName),
		user: f.String(fieldUser), password: f.String(fieldPassword),
		timeout: f.DurationAtLeast(fieldTimeout, time.Millisecond),
		tls:     fields.Get(f, fieldTLS, (*service.ParsedConfig).FieldTLS),
	}
	if rest, plain := strings.CutPrefix(s.url, "redis://"); plain && (s.tls != nil || f.Object(fieldTLS).Bool("enabled")) {
		s.url = "rediss://" + rest
	}
	kind := f.Enum(fieldKind, kinds...)
	if (kind == kindSentinel) != (s.masterName != "") {
		f.Check(fieldMasterName, errors.New("it goes with `kind: sentinel`: set both or neither"))
	}
	// The start of a password with a # in it could pass for a port.
	if strings.Contains(s.url, "#") {
		f.Check(fieldURL, errBadURL)
	}
	if f.Err() != nil {
		return nil, f.Err()
	}
	client, err := s.newClient(kind)
	if err != nil {
		f.Check(fieldURL, errBadURL)
		return nil, f.Err()
	}
	client.life, client.end = context.WithCancel(context.Background())
	client.current.Store(new(client.open()))
	return client, nil
}

// newClient has three like cases, because go-redis has a type of options for each kind.
func (s settings) newClient(kind string) (*Client, error) {
	c := &Client{timeout: s.timeout}
	switch kind {
	case kindSentinel:
		o, err := redis.ParseFailoverURL(s.url)
		if err != nil {
			return nil, err
		}
		c.User = s.secure(o.TLSConfig, &o.Username, &o.Password)
		c.Address = s.masterName + " (sentinels " + strings.Join(o.SentinelAddrs, ", ") + ")"
		o.DialTimeout, o.ReadTimeout, o.ContextTimeoutEnabled = s.timeout, s.timeout, true
		o.MaxRetries, o.DialerRetries = noRetries, 1
		o.MasterName = s.masterName
		c.open = func() redis.UniversalClient { return redis.NewFailoverClient(new(*o)) }
		c.openForWire = func() *redis.Client {
			plain := *o
			plain.Protocol, plain.MinIdleConns, plain.DisableIdentity = 2, 0, true
			return redis.NewFailoverClient(&plain)
		}
	case kindCluster:
		o, err := redis.ParseClusterURL(s.url)
		if err != nil {
			return nil, err
		}
		c.User, c.Address = s.secure(o.TLSConfig, &o.Username, &o.Password), strings.Join(o.Addrs, ", ")
		o.DialTimeout, o.ReadTimeout, o.ContextTimeoutEnabled = s.timeout, s.timeout, true
		o.MaxRetries, o.DialerRetries = noRetries, 1
		c.open = func() redis.UniversalClient { return redis.NewClusterClient(o) }
		c.routes = new(routes)
	default:
		o, err := redis.ParseURL(s.url)
		if err != nil {
			return nil, err
		}
		c.User, c.Address = s.secure(o.TLSConfig, &o.Username, &o.Password), o.Addr
		o.DialTimeout, o.ReadTimeout, o.ContextTimeoutEnabled = s.timeout, s.timeout, true
		o.MaxRetries, o.DialerRetries = noRetries, 1
		o.ConnMaxLifetime = cmp.Or(o.ConnMaxLifetime, connectionLife)
		c.open = func() redis.UniversalClient { return redis.NewClient(new(*o)) }
		c.openForWire = func() *redis.Client { return openForWire(*o) }
	}
	return c, nil
}

// secure adds the TLS settings and the login to what the URL gave, and returns the ACL user.
func (s settings) secure(config *tls.Config, user, password *string) string {
	if config != nil && s.tls != nil {
		config.RootCAs, config.Certificates = s.tls.RootCAs, s.tls.Certificates
		config.InsecureSkipVerify = config.InsecureSkipVerify || s.tls.InsecureSkipVerify
		config.Renegotiation = s.tls.Renegotiation
	}
	*user, *password = cmp.Or(s.user, *user), cmp.Or(s.password, *password)
	return cmp.Or(*user, "default")
}
