// Package redisclient is what the components that use Redis share: connection
// settings for a single server, Sentinel and Cluster, and the classes of errors.
package redisclient

import (
	"cmp"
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

	defaultUser = "default"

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
	open := s.single
	switch kind {
	case kindSentinel:
		open = s.sentinel
	case kindCluster:
		open = s.cluster
	}
	client, err := open()
	if err != nil {
		f.Check(fieldURL, errBadURL)
		return nil, f.Err()
	}
	client.timeout = s.timeout
	client.current.Store(new(client.open()))
	return client, nil
}

// secure adds the TLS settings to what the URL gave.
func (s settings) secure(config *tls.Config) {
	if config != nil && s.tls != nil {
		config.RootCAs, config.Certificates = s.tls.RootCAs, s.tls.Certificates
		config.InsecureSkipVerify = config.InsecureSkipVerify || s.tls.InsecureSkipVerify
		config.Renegotiation = s.tls.Renegotiation
	}
}

func (s settings) single() (*Client, error) {
	o, err := redis.ParseURL(s.url)
	if err != nil {
		return nil, err
	}
	s.secure(o.TLSConfig)
	o.Username, o.Password = cmp.Or(s.user, o.Username), cmp.Or(s.password, o.Password)
	o.DialTimeout, o.ReadTimeout, o.ContextTimeoutEnabled = s.timeout, s.timeout, true
	o.MaxRetries, o.DialerRetries = noRetries, 1
	o.ConnMaxLifetime = cmp.Or(o.ConnMaxLifetime, connectionLife)
	open := func() redis.UniversalClient { return redis.NewClient(new(*o)) }
	return &Client{open: open, Address: o.Addr, User: cmp.Or(o.Username, defaultUser)}, nil
}

func (s settings) sentinel() (*Client, error) {
	o, err := redis.ParseFailoverURL(s.url)
	if err != nil {
		return nil, err
	}
	s.secure(o.TLSConfig)
	o.MasterName = s.masterName
	o.Username, o.Password = cmp.Or(s.user, o.Username), cmp.Or(s.password, o.Password)
	o.DialTimeout, o.ReadTimeout, o.ContextTimeoutEnabled = s.timeout, s.timeout, true
	o.MaxRetries, o.DialerRetries = noRetries, 1
	address := s.masterName + " (sentinels " + strings.Join(o.SentinelAddrs, ", ") + ")"
	open := func() redis.UniversalClient { return redis.NewFailoverClient(new(*o)) }
	return &Client{open: open, Address: address, User: cmp.Or(o.Username, defaultUser)}, nil
}

func (s settings) cluster() (*Client, error) {
	o, err := redis.ParseClusterURL(s.url)
	if err != nil {
		return nil, err
	}
	s.secure(o.TLSConfig)
	o.Username, o.Password = cmp.Or(s.user, o.Username), cmp.Or(s.password, o.Password)
	o.DialTimeout, o.ReadTimeout, o.ContextTimeoutEnabled = s.timeout, s.timeout, true
	o.MaxRetries, o.DialerRetries = noRetries, 1
	address := strings.Join(o.Addrs, ", ")
	open := func() redis.UniversalClient { return redis.NewClusterClient(o) }
	return &Client{open: open, Address: address, User: cmp.Or(o.Username, defaultUser)}, nil
}
