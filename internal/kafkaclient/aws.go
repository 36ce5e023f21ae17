package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/sasl"
	mskiam "github.com/twmb/franz-go/pkg/sasl/aws"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
)

const (
	fieldAWS          = "aws"
	fieldProfile      = "profile"
	fieldAccessKeyID  = "access_key_id"
	fieldSecretKey    = "secret_access_key"
	fieldSessionToken = "session_token"

	// credentialsTimeout is below RequestTimeout, so that a request can name it as the cause.
	credentialsTimeout = 8 * time.Second
)

func awsField() *service.ConfigField {
	return service.NewObjectField(fieldAWS,
		fields.NewText(fieldProfile, "A profile in the shared AWS files, in place of `AWS_PROFILE`."),
		fields.NewText(fieldAccessKeyID, "A key's ID, in place of the SDK's search for credentials."),
		fields.NewText(fieldSecretKey, "Its secret.").Secret(),
		fields.NewText(fieldSessionToken, "Its session token, if it is temporary.").Secret(),
	).Description("For AWS_MSK_IAM. With none of these, the AWS SDK finds the credentials: in the environment, the shared files, or the role of the pod, task or instance.")
}

type awsSettings struct{ profile, keyID, secretKey, sessionToken string }

func readAWS(f fields.Reader) awsSettings {
	return awsSettings{f.String(fieldProfile), f.String(fieldAccessKeyID), f.String(fieldSecretKey), f.String(fieldSessionToken)}
}

func (s awsSettings) login(f fields.Reader) *login {
	switch hasKey := s.keyID+s.secretKey+s.sessionToken != ""; {
	case hasKey && (s.keyID == "" || s.secretKey == ""):
		f.Check(fieldAccessKeyID, fmt.Errorf("a key needs both %s and %s", fieldAccessKeyID, fieldSecretKey))
	case hasKey && s.profile != "":
		f.Check(fieldProfile, errors.New("cannot be combined with a key"))
	}
	// MSK gives the same error for too many connections at once, and for a session about to end.
	l := &login{class: failure.Retry, fix: "if access is denied, check the AWS credentials, and allow them kafka-cluster:Connect on the cluster"}
	mechanism := &iam{awsSettings: s, owner: l}
	l.Mechanism, l.forget = mechanism, func() { mechanism.source.Store(nil) }
	return l
}

// iam signs each login with the credentials of the moment.
type iam struct {
	awsSettings
	owner *login
	// source is loaded at the first login, and after a refusal, since the SDK reads its files only once.
	source atomic.Pointer[aws.CredentialsProvider]
}

func (*iam) Name() string { return mechanismIAM }

func (m *iam) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, credentialsTimeout)
	defer cancel()
	keys, err := m.retrieve(ctx)
	if err != nil {
		m.source.Store(nil)
		// The SDK quotes what a credential_process printed, if it cannot be parsed.
		reason, _, _ := strings.Cut(m.owner.mask(err.Error()), " of process output: ")
		return nil, nil, failure.Retryf("finding AWS credentials: %s", reason).
			WithFix("give this process a role or a profile, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	m.owner.hide(keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken)
	signer := mskiam.Auth{AccessKey: keys.AccessKeyID, SecretKey: keys.SecretAccessKey, SessionToken: keys.SessionToken, UserAgent: "sluice"}
	session, payload, err := signer.AsManagedStreamingIAMMechanism().Authenticate(ctx, host)
	if err != nil {
		return nil, nil, failure.Stopf("signing the login: %w", err).WithFix("set AWS_REGION to the cluster's region")
	}
	return session, payload, nil
}

func (m *iam) retrieve(ctx context.Context) (aws.Credentials, error) {
	if m.keyID != "" {
		return aws.Credentials{AccessKeyID: m.keyID, SecretAccessKey: m.secretKey, SessionToken: m.sessionToken}, nil
	}
	source := m.source.Load()
	if source == nil {
		loaded, err := config.LoadDefaultConfig(ctx, config.WithSharedConfigProfile(m.profile), config.WithLogger(logging.Nop{}),
			config.WithCredentialsCacheOptions(func(cache *aws.CredentialsCacheOptions) { cache.ExpiryWindow = renewAhead }))
		if err != nil {
			return aws.Credentials{}, err
		}
		source = &loaded.Credentials
		m.source.Store(source)
	}
	return (*source).Retrieve(ctx)
}
