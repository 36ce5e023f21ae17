package ship

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"gopkg.in/yaml.v3"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// workload is what the pods of one folder of deploy/kubernetes are given.
type workload struct {
	config    string
	variables map[string]string
	replicas  int
}

func workloadOf(t *testing.T, folder string) workload {
	w := workload{variables: map[string]string{}}
	built := shell{dir: root}.run(t, tool(t, "validators", "kustomize"), "build", "deploy/kubernetes/"+folder)
	for document := range strings.SplitSeq(built, "\n---\n") {
		var object struct {
			Kind string
			Data map[string]string
			Spec struct{ Replicas int }
		}
		require.NoError(t, yaml.Unmarshal([]byte(document), &object))
		switch object.Kind {
		case "Deployment":
			w.replicas = object.Spec.Replicas
		case "ConfigMap":
			w.config = object.Data["config.yaml"]
		case "Secret":
			for name, encoded := range object.Data {
				value, err := base64.StdEncoding.DecodeString(encoded)
				require.NoError(t, err)
				w.variables[name] = string(value)
			}
		}
	}
	require.Greater(t, w.replicas, 1)
	return w
}

func TestKubernetesStandbyTakesOver(t *testing.T) {
	t.Parallel()
	w := workloadOf(t, "standby")
	mysql, redis := testserver.SharedMySQL(t, testserver.MySQL84), testserver.StartRedis(t)
	kafka := testserver.StartFakeKafka(t, kfake.SeedTopics(1, "cdc.shop"))
	mysql.Exec(t, "", "CREATE DATABASE IF NOT EXISTS shop", "DROP TABLE IF EXISTS shop.orders", "CREATE TABLE shop.orders (id INT PRIMARY KEY)")
	pod := func() *testbinary.Process {
		return start(t, w.config, w.variables, "cdc:change-me@tcp(mysql:3306)/", mysql.DSN(), "redis://redis:6379", redis.URL(), "kafka:9092", kafka.Brokers)
	}

	leader := pod().AwaitReady()
	standby := pod()
	standby.AwaitLog("Standing by")
	mysql.Exec(t, "shop", "INSERT INTO orders VALUES (1)")
	leader.Await("the first row", func() bool { return kafka.Count(t, "cdc.shop") == 1 })
	leader.Stop()
	mysql.Exec(t, "shop", "INSERT INTO orders VALUES (2)")
	standby.Await("the second row", func() bool { return kafka.Count(t, "cdc.shop") >= 2 })
	standby.Stop()

	var keys []string
	for _, record := range kafka.Records(t, "cdc.shop") {
		keys = append(keys, string(record.Key))
	}
	require.Equal(t, []string{`{"id":1}`, `{"id":2}`}, keys)
}

func TestKubernetesConsumerGroupStoresEveryPartition(t *testing.T) {
	t.Parallel()
	w := workloadOf(t, "consumer-group")
	b := startBackends(t, filepath.Join(root, "examples/handle-python/handle.py"),
		kfake.SeedTopics(int32(w.replicas), "readings"), kfake.SeedTopics(1, "readings.rejected"))
	var pods []*testbinary.Process
	var want []string
	b.kafka.Produce(t, &kgo.Record{Topic: "readings", Value: []byte("not a reading")})
	for n := range w.replicas {
		pods = append(pods, start(t, w.config, w.variables, b.hosts...))
		b.kafka.Produce(t, &kgo.Record{Topic: "readings", Partition: int32(n), Value: fmt.Appendf(nil, `{"sensor":"s%d","celsius":20,"time":1700000000}`, n)})
		want = append(want, fmt.Sprintf("s%d 20", n))
	}
	b.awaitReadings(t, pods[0], want...)
	pods[0].Await("the dead letter", func() bool { return b.kafka.Count(t, "readings.rejected") > 0 })
}

// There is no kubelet, so no pod runs. The server checks every field, and the
// pods' settings against the `restricted` security standard.
func TestKubernetesAPIServerAcceptsTheManifests(t *testing.T) {
	long(t, "this starts a Kubernetes API server")
	kubectl := startAPIServer(t)
	kubectl("create", "namespace", "sluice")
	kubectl("label", "namespace", "sluice", "pod-security.kubernetes.io/warn=restricted")
	for _, folder := range []string{"standby", "consumer-group"} {
		kubectl("apply", "--namespace=sluice", "--validate=strict", "--warnings-as-errors", "-k", "deploy/kubernetes/"+folder)
	}
	require.Equal(t, "sluice-capture=2 sluice-store=3 ",
		kubectl("get", "deployments", "--namespace=sluice", "-o", "jsonpath={range .items[*]}{.metadata.name}={.spec.replicas} {end}"))
}

func startAPIServer(t *testing.T) (kubectl func(args ...string) string) {
	dir, token, client := t.TempDir(), rand.Text(), tool(t, "kubernetes", "kubectl")
	file := func(name string) string { return filepath.Join(dir, name) }
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	write(t, file("key"), string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	write(t, file("tokens"), token+",test,1,system:masters\n")
	write(t, file("kubeconfig"), "")

	store, port := fmt.Sprintf("http://127.0.0.1:%d", testserver.FreePort(t)), testserver.FreePort(t)
	etcd := testserver.Process{
		Path: tool(t, "kubernetes", "etcd"), LogPath: file("etcd.log"), Probe: func() error { return nil }, // the API server waits for it
		Args: []string{"--data-dir", file("etcd"), "--listen-client-urls", store, "--advertise-client-urls", store, "--listen-peer-urls", "http://127.0.0.1:0"},
	}
	etcd.Start(t)
	t.Cleanup(etcd.Kill)

	login := []string{"--kubeconfig", file("kubeconfig"), "--cache-dir", file("cache"), "--token", token,
		fmt.Sprintf("--server=https://127.0.0.1:%d", port), "--certificate-authority", file("apiserver.crt")}
	server := testserver.Process{
		Path: tool(t, "kubernetes", "kube-apiserver"), LogPath: file("apiserver.log"),
		Args: []string{
			"--etcd-servers", store, "--cert-dir", dir, "--token-auth-file", file("tokens"),
			"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", fmt.Sprint("--secure-port=", port),
			"--service-account-issuer=test", "--service-account-key-file", file("key"), "--service-account-signing-key-file", file("key"),
		},
		Probe: func() error { return exec.Command(client, append(login, "get", "--raw", "/readyz")...).Run() },
	}
	server.Start(t)
	t.Cleanup(server.Kill)
	return func(args ...string) string { return shell{dir: root}.run(t, client, append(login, args...)...) }
}
