package kafka_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const region = "eu-north-1"

var (
	firstKeys     = aws.Credentials{AccessKeyID: "AKIDFIRST", SecretAccessKey: secret + "/first"}
	temporaryKeys = aws.Credentials{AccessKeyID: "AKIDTEMPORARY", SecretAccessKey: secret + "+2", SessionToken: tokenPrefix + "a+b/c=="}
)

func keysIn(keys aws.Credentials) []string {
	return []string{"AWS_ACCESS_KEY_ID=" + keys.AccessKeyID, "AWS_SECRET_ACCESS_KEY=" + keys.SecretAccessKey, "AWS_SESSION_TOKEN=" + keys.SessionToken}
}

func profileWith(name string, keys aws.Credentials) string {
	return fmt.Sprintf("[%s]\naws_access_key_id = %s\naws_secret_access_key = %s\naws_session_token = %s\n", name, keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken)
}

// withOnlyOwnAWSKeys keeps the SDK from the machine's settings, and from any service:
// where a test gives no other keys, the SDK's search ends at those of the default profile.
func withOnlyOwnAWSKeys(t *testing.T, config string, variables ...string) *testbinary.Pipeline {
	p := pipeline(t, config, allLogs)
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			p.Env = append(p.Env, name+"=")
		}
	}
	p.WriteFile("aws-config", "")
	p.WriteFile("aws-credentials", profileWith("default", firstKeys))
	p.Env = slices.Concat(p.Env, []string{
		"AWS_EC2_METADATA_DISABLED=true", "AWS_REGION=" + region,
		"AWS_CONFIG_FILE=" + filepath.Join(p.Dir, "aws-config"), "AWS_SHARED_CREDENTIALS_FILE=" + filepath.Join(p.Dir, "aws-credentials"),
	}, variables)
	return p
}

func withIAM(cluster *testserver.Kafka, more string) string {
	return fmt.Sprintf("brokers: [%q], tls: {enabled: false}, sasl: {mechanism: AWS_MSK_IAM, %s}", cluster.Brokers, more)
}

func TestIAMSignsWithEachSourceOfKeys(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartFakeKafka(t, kfake.SeedTopics(1, "in"))
	logins := cluster.ServeIAM(region, func() aws.Credentials { return temporaryKeys })
	run := func(config string, variables ...string) []string {
		p, accepted := withOnlyOwnAWSKeys(t, config, variables...), logins.Accepted.Load()
		p.WriteFile("aws-credentials", profileWith("default", firstKeys)+profileWith("msk", temporaryKeys))
		process := p.Start()
		process.Await("the end", func() bool { return process.Exited() || logins.Refused.Load() > 0 })
		require.Zero(t, logins.Refused.Load())
		require.Greater(t, logins.Accepted.Load(), accepted)
		requireNoSecret(t, process.Succeeds())
		return process.Lines()
	}
	inSettings := fmt.Sprintf("aws: {access_key_id: %s, secret_access_key: %s, session_token: %s}", temporaryKeys.AccessKeyID, temporaryKeys.SecretAccessKey, temporaryKeys.SessionToken)
	run(writeOne("settings", withIAM(cluster, inSettings)))
	run(writeOne("environment", withIAM(cluster, "")), keysIn(temporaryKeys)...)
	run(writeOne("profile", withIAM(cluster, "aws: {profile: msk}")), keysIn(firstKeys)...)
	require.Equal(t, []string{"settings", "environment", "profile"}, run(readAll("in", withIAM(cluster, "")), "AWS_PROFILE=msk"))
}

func TestIAMGoesOnWithRotatedKeys(t *testing.T) {
	t.Parallel()
	in := topic{testserver.StartFakeKafka(t, kfake.SeedTopics(1, "in")), t, "in"}
	var valid atomic.Pointer[aws.Credentials]
	valid.Store(&temporaryKeys)
	in.ServeIAM(region, func() aws.Credentials { return *valid.Load() })
	p := withOnlyOwnAWSKeys(t, follow(withIAM(in.Kafka, "")))
	p.WriteFile("aws-credentials", profileWith("default", temporaryKeys))
	process := p.Start().AwaitReady()

	valid.Store(&firstKeys)
	in.SetDown(false)
	in.write(0, "record")
	process.AwaitLog("allow them kafka-cluster:Connect")
	require.Empty(t, process.Lines())
	// The file is replaced whole, so that the SDK never finds it without keys.
	p.WriteFile("rotated", profileWith("default", firstKeys))
	require.NoError(t, os.Rename(filepath.Join(p.Dir, "rotated"), filepath.Join(p.Dir, "aws-credentials")))
	process.AwaitLines(1)
	requireNoSecret(t, process.Stop())
	require.NotContains(t, process.Log(), temporaryKeys.AccessKeyID)
}

func TestDoctorNamesFaultsOfIAM(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartFakeKafka(t, kfake.SeedTopics(1, "in"))
	cluster.ServeIAM(region, func() aws.Credentials { return firstKeys })
	doctor := func(settings string, variables ...string) *testbinary.Process {
		return withOnlyOwnAWSKeys(t, readAll("in", settings), append(keysIn(firstKeys), variables...)...).Command("doctor", testbinary.ConfigFile)
	}
	settings := withIAM(cluster, "")
	doctor(settings).Succeeds()
	requireNoSecret(t, doctor(settings, "AWS_SECRET_ACCESS_KEY="+secret).FailsWith("Access denied", "check the AWS credentials"))
	doctor(settings, "AWS_REGION=us-east-1").FailsWith("Access denied")
	doctor(settings, "AWS_REGION=").FailsWith("set AWS_REGION")
}
