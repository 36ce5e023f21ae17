package server

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
)

// UseTLS replaces the DSN's own TLS setting. Without checksName, any certificate
// from one of the config's CAs will do.
func (c *Config) UseTLS(config *tls.Config, checksName bool) error {
	c.tls, c.tlsOptional = fitForMySQL57(config), false
	if c.tls.ServerName == "" {
		c.tls.ServerName, _, _ = net.SplitHostPort(c.Address)
	}
	if checksName || config.InsecureSkipVerify {
		return nil
	}
	if config.RootCAs == nil {
		return errors.New("it needs root_cas or root_cas_file, since anyone can have a certificate from a public authority")
	}
	// This is how crypto/tls lets its own check be replaced.
	c.tls.InsecureSkipVerify = true
	c.tls.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, config.RootCAs) }
	return nil
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

// fitForMySQL57 also offers what Oracle's builds of 5.7 need: RSA key exchange,
// and before 5.7.28 TLS 1.1. A server that has better still picks that.
func fitForMySQL57(config *tls.Config) *tls.Config {
	config = config.Clone()
	config.MinVersion = tls.VersionTLS11
	for _, suite := range tls.CipherSuites() {
		config.CipherSuites = append(config.CipherSuites, suite.ID)
	}
	config.CipherSuites = append(config.CipherSuites, tls.TLS_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_RSA_WITH_AES_256_GCM_SHA384,
		tls.TLS_RSA_WITH_AES_128_CBC_SHA, tls.TLS_RSA_WITH_AES_256_CBC_SHA)
	return config
}
