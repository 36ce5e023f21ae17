package kafkaclient

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sluice/sluice/internal/fields"
)

const (
	fieldBrokers    = "brokers"
	fieldClientID   = "client_id"
	fieldTLS        = "tls"
	fieldEnabled    = "enabled"
	fieldServerName = "server_name"
	fieldSASL       = "sasl"
	fieldMechanism  = "mechanism"
	fieldUser       = "user"
	fieldPassword   = "password"
)

var mechanisms = []string{"none", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}

// Fields are the connection settings that ReadConnection reads.
func Fields() []*service.ConfigField {
	text := func(name, description string) *service.ConfigField {
		return service.NewStringField(name).Description(description).Default("")
	}
	return []*service.ConfigField{
		service.NewStringListField(fieldBrokers).
			Description("Brokers to start from, as `host:port`; an item may hold several, with commas. If empty, `KAFKA_BROKERS` and the TLS credentials in the environment are used.").
			Default([]string{}),
		// Benthos's own TLS field, except that enabled can be left unset.
		service.NewObjectField(fieldTLS,
			service.NewBoolField(fieldEnabled).
				Description("If unset, TLS is on when the brokers come from the environment or another TLS setting is given.").
				Optional(),
			text("root_cas", "The CAs to trust, as PEM text.").Secret(),
			text("root_cas_file", "A PEM file with the CAs to trust."),
			service.NewObjectListField("client_certs",
				text("cert", "The certificate, as PEM text."),
				text("key", "Its private key, as PEM text.").Secret(),
				text("cert_file", "A PEM file with the certificate."),
				text("key_file", "A PEM file with its private key."),
				text(fieldPassword, "The password of an encrypted key.").Secret(),
			).Description("Certificates to present to the broker.").Default([]any{}),
			text(fieldServerName, "The name to expect in the brokers' certificates, if it is not their host."),
			service.NewBoolField("skip_cert_verify").Description("Accept any certificate.").Default(false),
		).Description("TLS settings. Files are read again for each new connection.").Advanced(),
		service.NewObjectField(fieldSASL,
			fields.NewEnum(fieldMechanism, mechanisms...).Description("How to authenticate.").Default("none"),
			text(fieldUser, "The user's name."),
			text(fieldPassword, "The user's password.").Secret(),
		).Description("SASL settings.").Advanced(),
		service.NewStringField(fieldClientID).Description("The name that brokers use in logs and quotas.").Default("sluice").Advanced(),
	}
}

// ReadConnection reads Fields, and the environment if they name no broker.
func ReadConnection(conf *service.ParsedConfig) (Connection, error) {
	f := fields.Read(conf)
	c := Connection{Brokers: splitBrokers(f.Strings(fieldBrokers)...), ClientID: f.String(fieldClientID), SASL: readSASL(f.Object(fieldSASL))}
	fromEnvironment := len(c.Brokers) == 0
	if fromEnvironment {
		c.Brokers = splitBrokers(os.Getenv("KAFKA_BROKERS"))
	}
	if len(c.Brokers) == 0 {
		f.Check(fieldBrokers, errors.New("none is given: list them as host:port, or set KAFKA_BROKERS"))
	}
	for _, broker := range c.Brokers {
		if strings.ContainsAny(broker, "/@") {
			f.Check(fieldBrokers, errors.New("write each as host:port with no scheme or user, and choose the protocol with tls and sasl"))
		}
	}
	c.TLS = readTLS(conf, f, fromEnvironment)
	return c, f.Err()
}

func splitBrokers(lists ...string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(lists, " "), ",", " "))
}

func readTLS(conf *service.ParsedConfig, f fields.Reader, fromEnvironment bool) func() (*tls.Config, error) {
	settings := f.Object(fieldTLS)
	if settings.Has(fieldEnabled) && !settings.Bool(fieldEnabled) {
		return nil
	}
	serverName := settings.String(fieldServerName)
	load := func() (*tls.Config, error) {
		config, err := conf.FieldTLS(fieldTLS)
		if err != nil {
			return nil, err
		}
		if config == nil {
			config = &tls.Config{MinVersion: tls.VersionTLS12}
		}
		config.ServerName = serverName
		if fromEnvironment {
			err = addEnvironmentCredentials(config)
		}
		return config, err
	}
	config, err := load()
	f.Check(fieldTLS, err)
	if err == nil && (fromEnvironment || settings.Has(fieldEnabled) || serverName != "" ||
		config.RootCAs != nil || len(config.Certificates) > 0 || config.InsecureSkipVerify) {
		return load
	}
	return nil
}

func readSASL(f fields.Reader) sasl.Mechanism {
	mechanism, user, password := f.Enum(fieldMechanism, mechanisms...), f.String(fieldUser), f.String(fieldPassword)
	switch {
	case mechanism == "none" && user+password != "":
		f.Check(fieldMechanism, fmt.Errorf("a user or password needs one of %s", strings.Join(mechanisms[1:], ", ")))
	case mechanism != "none" && (user == "" || password == ""):
		f.Check(fieldMechanism, fmt.Errorf("%s needs both user and password", mechanism))
	case mechanism == "PLAIN":
		return plain.Auth{User: user, Pass: password}.AsMechanism()
	case mechanism == "SCRAM-SHA-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
	case mechanism == "SCRAM-SHA-512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	}
	return nil
}
