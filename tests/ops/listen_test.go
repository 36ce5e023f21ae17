package ops_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const oneMessage = "input: {generate: {count: 1, mapping: root = 1}}\noutput: {stdout: {}}\n"

func TestAChosenAddressThatCannotBeHadIsAnExit(t *testing.T) {
	t.Parallel()
	holder := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(holder.Close)
	for _, address := range []string{holder.Listener.Addr().String(), "127.0.0.1", "127.0.0.1:99999"} {
		p := testbinary.New(t, oneMessage+"http: {address: %q}", address)
		p.WriteFile("a.yaml", oneMessage)
		refused := func(fix string, args ...string) {
			require.Empty(t, p.Command(args...).FailsWith(address, "fix: set "+fix).Stdout(), args)
		}
		refused("http.address", "run", testbinary.ConfigFile)
		refused("http.address", "run", "-w", testbinary.ConfigFile)
		refused("http.address", "streams", "--set", "http.address="+address, "a.yaml")
		p.Command("doctor", testbinary.ConfigFile).Succeeds()
		p.Command("run", "--set", "http.enabled=false", testbinary.ConfigFile).Succeeds()
		p.Env = []string{"SLUICE_HTTP_ADDRESS=" + address}
		refused("SLUICE_HTTP_ADDRESS", "run", "--log.level", "off", "a.yaml")
	}
}

func TestTheDefaultAddressBeingTakenIsOnlyLogged(t *testing.T) {
	t.Parallel()
	holder, err := net.Listen("tcp", "127.0.0.1:4195")
	if err != nil {
		t.Skipf("another process may free the port at any time: %v", err)
	}
	defer holder.Close()
	process := testbinary.New(t, oneMessage+"http: {enabled: true}").Start().Succeeds()
	require.Equal(t, []string{"1"}, process.Lines())
	require.Contains(t, process.Log(), "address already in use")
}

func TestHTTPSNeedsItsCertificate(t *testing.T) {
	t.Parallel()
	issuer := httptest.NewTLSServer(http.NotFoundHandler())
	t.Cleanup(issuer.Close)
	testbinary.Path(t) // a free port does not stay free during a build
	address := fmt.Sprint("127.0.0.1:", testserver.FreePort(t))
	p := testbinary.New(t, "%s\nhttp: {address: %q, cert_file: cert.pem, key_file: key.pem}", idleStream, address)
	p.Start().FailsWith("cert.pem", "fix: give http.cert_file")

	key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	p.WriteFile("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	p.WriteFile("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw})))
	p.Start().AwaitLog("Launching")
	reply, err := issuer.Client().Get("https://" + address + "/isalive")
	require.NoError(t, err)
	defer reply.Body.Close()
	require.Equal(t, http.StatusOK, reply.StatusCode)
}
