package kafkaclient

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/redpanda-data/benthos/v4/public/service"
	"software.sslmate.com/src/go-pkcs12"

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

const (
	envTrustStore    = "KAFKA_TRUSTSTORE_PATH"
	envKeyStore      = "KAFKA_KEYSTORE_PATH"
	envStorePassword = "KAFKA_CREDSTORE_PASSWORD"
)

var jksMagic = []byte{0xfe, 0xed, 0xfe, 0xed}

// addEnvironmentCredentials fills in what config lacks. Files come before PEM
// text, since only they change when the platform rotates credentials.
func addEnvironmentCredentials(config *tls.Config) (err error) {
	if config.RootCAs == nil {
		config.RootCAs, err = environmentRoots()
	}
	if err == nil && len(config.Certificates) == 0 {
		config.Certificates, err = environmentIdentity()
	}
	return err
}

func environmentRoots() (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if os.Getenv(envTrustStore) != "" {
		return pool, readStore(envTrustStore, func(store []byte, password string) error {
			return addTrusted(pool, store, password)
		})
	}
	text, err := readPEM("KAFKA_CA")
	if err != nil || len(text) == 0 {
		return nil, err
	}
	if !pool.AppendCertsFromPEM(text) {
		return nil, errors.New("KAFKA_CA_PATH or KAFKA_CA holds no PEM certificate")
	}
	return pool, nil
}

// addTrusted reads either format that Java's keytool writes.
func addTrusted(pool *x509.CertPool, store []byte, password string) error {
	if !bytes.HasPrefix(store, jksMagic) {
		roots, err := pkcs12.DecodeTrustStore(store, password)
		for _, root := range roots {
			pool.AddCert(root)
		}
		return err
	}
	jks := keystore.New()
	if err := jks.Load(bytes.NewReader(store), []byte(password)); err != nil {
		return err
	}
	for _, alias := range jks.Aliases() {
		if entry, err := jks.GetTrustedCertificateEntry(alias); err == nil {
			root, err := x509.ParseCertificate(entry.Certificate.Content)
			if err != nil {
				return err
			}
			pool.AddCert(root)
		}
	}
	return nil
}

func environmentIdentity() ([]tls.Certificate, error) {
	var identity tls.Certificate
	if os.Getenv(envKeyStore) != "" {
		err := readStore(envKeyStore, func(store []byte, password string) error {
			key, leaf, issuers, err := pkcs12.DecodeChain(store, password)
			if err != nil {
				return err
			}
			identity.PrivateKey = key
			for _, certificate := range slices.Insert(issuers, 0, leaf) {
				identity.Certificate = append(identity.Certificate, certificate.Raw)
			}
			return nil
		})
		return []tls.Certificate{identity}, err
	}
	certificate, certificateErr := readPEM("KAFKA_CERTIFICATE")
	key, keyErr := readPEM("KAFKA_PRIVATE_KEY")
	if err := errors.Join(certificateErr, keyErr); err != nil || len(certificate)+len(key) == 0 {
		return nil, err
	}
	identity, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, fmt.Errorf("KAFKA_CERTIFICATE and KAFKA_PRIVATE_KEY, or their _PATH forms, are not a PEM pair: %w", err)
	}
	return []tls.Certificate{identity}, nil
}

func readStore(variable string, decode func(store []byte, password string) error) error {
	store, err := readFile(variable)
	if err != nil {
		return err
	}
	if err := decode(store, os.Getenv(envStorePassword)); err != nil {
		return fmt.Errorf("%s cannot be opened with %s: %w", variable, envStorePassword, err)
	}
	return nil
}

func readPEM(variable string) ([]byte, error) {
	if os.Getenv(variable+"_PATH") == "" {
		return []byte(os.Getenv(variable)), nil
	}
	text, err := readFile(variable + "_PATH")
	return bytes.TrimPrefix(text, []byte("\ufeff")), err
}

func readFile(variable string) ([]byte, error) {
	content, err := os.ReadFile(os.Getenv(variable))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", variable, err)
	}
	return content, nil
}
