package kafkaclient

import (
	"crypto/tls"
	"errors"
	"os"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/fields"
)

const (
	fieldBrokers     = "brokers"
	fieldClientID    = "client_id"
	fieldTLS         = "tls"
	fieldRootCAsFile = "root_cas_file"
)

// Fields are the connection settings that ReadConnection reads.
func Fields() []*service.ConfigField {
	return []*service.ConfigField{
		fields.NewTexts(fieldBrokers,
			"Brokers to start from, as `host:port`; an item may hold several, with commas. If empty, `KAFKA_BROKERS` and the TLS credentials in the environment are used."),
		fields.NewTLS(fieldTLS, "the brokers come from the environment, with AWS_MSK_IAM, or when another TLS setting is given").
			Description("TLS settings. Files are read again for each new connection."),
		saslField(),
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
	// MSK takes IAM only over TLS.
	c.TLS = readTLS(conf, f, fromEnvironment, c.SASL != nil && c.SASL.Name() == mechanismIAM)
	return c, f.Err()
}

func splitBrokers(lists ...string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(lists, " "), ",", " "))
}

func readTLS(conf *service.ParsedConfig, f fields.Reader, fromEnvironment, isExpected bool) func() (*tls.Config, error) {
	settings := f.Object(fieldTLS)
	if settings.Has(fields.TLSEnabled) && !settings.Bool(fields.TLSEnabled) {
		return nil
	}
	serverName := settings.String(fields.TLSServerName)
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
	if err == nil && (fromEnvironment || isExpected || settings.Has(fields.TLSEnabled) || serverName != "" ||
		config.RootCAs != nil || len(config.Certificates) > 0 || config.InsecureSkipVerify) {
		return load
	}
	return nil
}
