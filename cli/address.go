package cli

import (
	"cmp"
	"net"
	"os"
)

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
