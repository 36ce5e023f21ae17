package kafka_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const secret = "s3cr3t-Pa55"

type identity struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// issue makes a CA if issuer is nil.
func issue(issuer *identity, name string) *identity {
	made := &identity{key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: issuer == nil, BasicConstraintsValid: true, DNSNames: []string{name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}}
	if issuer == nil {
		issuer = made
	}
	made.certificate = must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, made.certificate, issuer.certificate, made.key.Public(), issuer.key))))
	return made
}

func (i *identity) certificatePEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.certificate.Raw})
}

func (i *identity) keyPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(i.key))})
}

func (i *identity) keyStore() []byte {
	return must(pkcs12.Modern.Encode(i.key, i.certificate, nil, secret))
}

// secured is a cluster that wants a client certificate, and a folder with each
// form of the credentials.
type secured struct {
	*testserver.Kafka
	ca, client *identity
	dir        string
	lastClient atomic.Value // the name in its certificate
}

func startSecured(t *testing.T) *secured {
	s := &secured{ca: issue(nil, "ca"), dir: t.TempDir()}
	s.client = issue(s.ca, "client")
	broker, pool := issue(s.ca, "broker"), x509.NewCertPool()
	pool.AddCert(s.ca.certificate)
	s.Kafka = testserver.StartFakeKafka(t, kfake.SeedTopics(1, "in", "out"), kfake.TLS(&tls.Config{
		Certificates: []tls.Certificate{must(tls.X509KeyPair(broker.certificatePEM(), broker.keyPEM()))},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: pool,
		VerifyConnection: func(state tls.ConnectionState) error {
			s.lastClient.Store(state.PeerCertificates[0].Subject.CommonName)
			return nil
		},
	}))
	jks, stored := keystore.New(), bytes.Buffer{}
	require.NoError(t, jks.SetTrustedCertificateEntry("ca", keystore.TrustedCertificateEntry{Certificate: keystore.Certificate{Type: "X.509", Content: s.ca.certificate.Raw}}))
	require.NoError(t, jks.Store(&stored, []byte(secret)))
	for name, content := range map[string][]byte{
		"trust.jks": stored.Bytes(), "client.p12": s.client.keyStore(),
		"trust.p12": must(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{s.ca.certificate}, secret)),
		"ca.pem":    s.ca.certificatePEM(), "client.pem": s.client.certificatePEM(), "key.pem": s.client.keyPEM(),
		"windows.pem": []byte("\ufeff" + strings.ReplaceAll(string(s.ca.certificatePEM()), "\n", "\r\n")),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(s.dir, name), content, 0o600))
	}
	return s
}

// start runs a pipeline in which DIR/ stands for the folder.
func (s *secured) start(t *testing.T, config string, variables ...string) *testbinary.Process {
	expand := strings.NewReplacer("DIR/", s.dir+"/").Replace
	p := pipeline(t, expand(config))
	p.Env = []string{"KAFKA_BROKERS=" + strings.ReplaceAll(s.Brokers, ",", ", ")}
	for _, variable := range variables {
		p.Env = append(p.Env, expand(variable))
	}
	return p.Start()
}

func writeOne(value, settings string) string {
	return fmt.Sprintf(`
input:
  file: {paths: [%s], scanner: {to_the_end: {}}, auto_replay_nacks: false}
  processors: [{mapping: 'root = %q'}]
output: {kafka_producer: {topic: in, %s}}`, testbinary.ConfigFile, value, settings)
}

func readAll(topic, settings string) string {
	return fmt.Sprintf("input: {kafka_consumer: {topics: [%s], group: readers, stop_at_end: true, %s}}\n%s", topic, settings, stdout)
}

var stores = []string{"KAFKA_TRUSTSTORE_PATH=DIR/trust.jks", "KAFKA_KEYSTORE_PATH=DIR/client.p12", "KAFKA_CREDSTORE_PASSWORD=" + secret}

func TestEachFormOfTLSCredentialsWorks(t *testing.T) {
	t.Parallel()
	s := startSecured(t)
	pemFiles := []string{"KAFKA_CA_PATH=DIR/windows.pem", "KAFKA_CERTIFICATE_PATH=DIR/client.pem", "KAFKA_PRIVATE_KEY_PATH=DIR/key.pem"}
	pemText := []string{"KAFKA_CA=" + string(s.ca.certificatePEM()), "KAFKA_CERTIFICATE=" + string(s.client.certificatePEM()), "KAFKA_PRIVATE_KEY=" + string(s.client.keyPEM())}
	s.start(t, writeOne("stores", ""), stores...).Succeeds()
	s.start(t, writeOne("PKCS#12", ""), "KAFKA_TRUSTSTORE_PATH=DIR/trust.p12", stores[1], stores[2]).Succeeds()
	s.start(t, writeOne("PEM files", ""), pemFiles...).Succeeds()
	s.start(t, writeOne("PEM text", ""), pemText...).Succeeds()
	s.start(t, writeOne("settings", fmt.Sprintf(
		"brokers: [%q], tls: {server_name: broker, root_cas_file: DIR/ca.pem, client_certs: [{cert_file: DIR/client.pem, key_file: DIR/key.pem}]}", s.Brokers))).Succeeds()
	require.Equal(t, []string{"stores", "PKCS#12", "PEM files", "PEM text", "settings"}, s.start(t, readAll("in", ""), stores...).Succeeds().Lines())
}

func TestFaultsInTLSCredentialsAreNamed(t *testing.T) {
	t.Parallel()
	s := startSecured(t)
	log := s.start(t, readAll("in", ""), stores[0], stores[1], stores[2]+"-wrong").FailsWith("KAFKA_TRUSTSTORE_PATH cannot be opened with KAFKA_CREDSTORE_PASSWORD").Log()
	require.NotContains(t, log, secret)
	s.start(t, readAll("in", ""), stores[0], "KAFKA_KEYSTORE_PATH=DIR/absent", stores[2]).FailsWith("KAFKA_KEYSTORE_PATH", "no such file")
	s.start(t, readAll("in", ""), "KAFKA_CA_PATH=DIR/trust.jks").FailsWith("holds no PEM certificate")
	s.start(t, readAll("in", ""), stores[1:]...).FailsWith("unknown authority", "tls.root_cas_file")
	s.start(t, readAll("in", "tls: {server_name: other}"), stores...).FailsWith("not other", "tls.server_name")
	s.start(t, writeOne("x", ""), stores[1:]...).FailsWith("unknown authority")
	s.start(t, readAll("in", ""), stores[0], stores[2]).AwaitLog("KAFKA_KEYSTORE_PATH")
	s.start(t, readAll("in", "tls: {enabled: false}")).AwaitLog("match tls and sasl")
}

func TestRotatedCredentialsAreUsedForNewConnections(t *testing.T) {
	t.Parallel()
	s := startSecured(t)
	process := s.start(t, strings.Replace(readAll("in", ""), "true", "false", 1), stores...).AwaitReady()
	rotated := filepath.Join(s.dir, "rotated")
	require.NoError(t, os.WriteFile(rotated, issue(s.ca, "rotated").keyStore(), 0o600))
	require.NoError(t, os.Rename(rotated, filepath.Join(s.dir, "client.p12")))
	s.SetDown(false)
	process.Await("the new certificate", func() bool { return s.lastClient.Load() == "rotated" })
}

func TestBrokersFromTheEnvironmentNeedTLSUnlessItIsOff(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartFakeKafka(t), 1)
	in.write(0, "record")
	plain := &secured{Kafka: in.Kafka}
	refused := plain.start(t, readAll(in.name, ""))
	refused.AwaitLog("tls.enabled: false")
	refused.Kill()
	require.Empty(t, refused.Lines())
	require.Equal(t, []string{"record"}, plain.start(t, readAll(in.name, "tls: {enabled: false}")).Succeeds().Lines())
}

func TestSASL(t *testing.T) {
	t.Parallel()
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			cluster := testserver.StartFakeKafka(t, kfake.SeedTopics(1, "in"), kfake.EnableSASL(), kfake.Superuser(mechanism, "app", secret))
			as := func(password string) string {
				return fmt.Sprintf("brokers: [%q], sasl: {mechanism: %s, user: app, password: %s}", cluster.Brokers, strings.ToLower(mechanism), password)
			}
			pipeline(t, writeOne("record", as(secret))).Start().Succeeds()
			require.Equal(t, []string{"record"}, pipeline(t, readAll("in", as(secret))).Start().Succeeds().Lines())

			// The fake hangs up on a wrong password, where a broker answers first.
			if mechanism == "PLAIN" {
				pipeline(t, readAll("in", as(secret+"-wrong"))).Start().AwaitLog("check the user, the password")
			}
			cluster.Fake.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
				cluster.Fake.KeepControl()
				response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
				response.ErrorCode = kerr.SaslAuthenticationFailed.Code
				return response, nil, true
			})
			for _, config := range []string{readAll("in", as(secret+"-wrong")), writeOne("x", as(secret+"-wrong"))} {
				log := pipeline(t, config, "logger: {level: trace}").Start().FailsWith("correct the user and password").Log()
				require.NotContains(t, log, secret)
			}
		})
	}
}

func TestMissingRightsAreNamedAndTheLeastSuffice(t *testing.T) {
	t.Parallel()
	allow := func(resource kmsg.ACLResourceType, name string, operation kmsg.ACLOperation) kfake.ACL {
		return kfake.ACL{Resource: resource, Name: name, Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: operation, Allow: true}
	}
	readTopic := allow(kmsg.ACLResourceTypeTopic, "in", kmsg.ACLOperationRead)
	cluster := testserver.StartFakeKafka(t, kfake.SeedTopics(1, "in"), kfake.EnableSASL(), kfake.EnableACLs(),
		kfake.User("PLAIN", "writer", secret, allow(kmsg.ACLResourceTypeTopic, "in", kmsg.ACLOperationWrite)),
		kfake.User("PLAIN", "reader", secret, readTopic, allow(kmsg.ACLResourceTypeGroup, "readers", kmsg.ACLOperationRead)),
		kfake.User("PLAIN", "loner", secret, readTopic), kfake.User("PLAIN", "nobody", secret))
	as := func(user string) string {
		return fmt.Sprintf("brokers: [%q], sasl: {mechanism: PLAIN, user: %s, password: %s}", cluster.Brokers, user, secret)
	}
	pipeline(t, writeOne("record", as("writer"))).Start().Succeeds()
	require.Equal(t, []string{"record"}, pipeline(t, readAll("in", as("reader"))).Start().Succeeds().Lines())
	pipeline(t, readAll("in", as("loner"))).Start().FailsWith("Read on the group")
	pipeline(t, readAll("in", as("nobody"))).Start().FailsWith("on the topic")
	pipeline(t, writeOne("x", as("reader"))).Start().FailsWith("grant this user")
}
