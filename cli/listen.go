package cli

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/sluice/sluice/internal/configtext"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/fields"
)

// listening is what the user asked of the HTTP server. Benthos is told to leave
// it off, since it would listen in the background and only log a failure.
type listening struct {
	enabled bool
	// setBy names the setting that chose the address, or is empty for the default.
	setBy string
}

func listeningOf(parser *engine.Parser, root *yaml.Node) listening {
	l := listening{enabled: parser.ServesHTTP(root)}
	if section := configtext.Get(root, "http"); section != nil && configtext.Get(section, "address") != nil {
		l.setBy = "http.address"
	} else if os.Getenv(envAddress) != "" {
		l.setBy = envAddress
	}
	return l
}

// start serves until Benthos shuts the server down.
func (l listening) start(server *http.Server, conf *service.ParsedConfig) error {
	if !l.enabled {
		return nil
	}
	log, scheme := conf.Resources().Logger(), "http"
	serve := server.Serve
	if f := fields.Read(conf).Object("http"); f.String("cert_file") != "" {
		certificate, err := tls.LoadX509KeyPair(f.String("cert_file"), f.String("key_file"))
		if err != nil {
			return fmt.Errorf("cannot serve HTTPS: %w; fix: give http.cert_file and http.key_file a PEM certificate and its key", err)
		}
		server.TLSConfig, scheme = &tls.Config{Certificates: []tls.Certificate{certificate}}, "https"
		serve = func(listener net.Listener) error { return server.ServeTLS(listener, "", "") }
	}
	listener, err := net.Listen("tcp", server.Addr)
	switch {
	case err != nil && l.setBy != "":
		return fmt.Errorf("cannot serve HTTP at %s: %w; fix: set %s to a free HOST:PORT of this machine, or stop the process that has the port",
			server.Addr, err, l.setBy)
	case err != nil:
		// Several processes on one host are usual, and need no server to deliver.
		log.Errorf("Running with no HTTP server: %v; fix: give this process an http.address of its own", err)
		return nil
	}
	log.Infof("Listening for HTTP requests at: %s://%s", scheme, server.Addr)
	go func() {
		if err := serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Errorf("The HTTP server has stopped: %v", err)
		}
	}()
	return nil
}

// envAddress lets the image listen on every interface, whatever config it is given.
const envAddress = "SLUICE_HTTP_ADDRESS"

// listenAddress is the default of http.address.
func listenAddress() string { return cmp.Or(os.Getenv(envAddress), defaultAddress) }

// localAddress reaches listenAddress from the same host, and not through HTTP_PROXY.
func localAddress() string {
	host, port, err := net.SplitHostPort(listenAddress())
	if err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return listenAddress()
}
