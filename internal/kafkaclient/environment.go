package kafkaclient

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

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
