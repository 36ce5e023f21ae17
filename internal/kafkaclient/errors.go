package kafkaclient

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/failure"
)

var (
	errHandshake    = errors.New("no TLS handshake")
	errHungUpOnSASL = errors.New("the broker closed the connection during SASL authentication")
)

// verdicts lists the answers of a broker that need a person. Any other is a retry.
var verdicts = []struct {
	err   error
	class failure.Class
	fix   string
}{
	{kerr.SaslAuthenticationFailed, failure.Stop, "correct the user and password"},
	{kerr.UnsupportedSaslMechanism, failure.Stop, "set sasl.mechanism to one that the broker enables"},
	{kerr.IllegalSaslState, failure.Stop, "use the broker's SASL listener, or remove sasl"},
	{kerr.TopicAuthorizationFailed, failure.Stop, "grant this user Describe, and Read or Write, on the topic"},
	{kerr.GroupAuthorizationFailed, failure.Stop, "grant this user Read on the group"},
	{kerr.ClusterAuthorizationFailed, failure.Stop, "grant this user IdempotentWrite on the cluster, or set idempotent: false if the service has no idempotent writes"},
	{kerr.InvalidGroupID, failure.Stop, "correct the group's name"},
	{kerr.InvalidSessionTimeout, failure.Stop, "set session_timeout between the broker's group.min.session.timeout.ms and group.max.session.timeout.ms"},
	{kerr.InconsistentGroupProtocol, failure.Stop, "stop the group's members that use another assignor, or use another group"},
	{kerr.FencedInstanceID, failure.Stop, "give each running process its own instance_id"},
	{kerr.UnsupportedCompressionType, failure.Stop, "choose a compression that the broker supports"},
	{kerr.UnsupportedForMessageFormat, failure.Stop, "raise the topic's message.format.version to 0.11 or later, or set idempotent: false"},
	{kerr.MessageTooLarge, failure.Reject, "raise max_record_bytes and the topic's max.message.bytes"},
	{kerr.RecordListTooLarge, failure.Reject, "raise the topic's segment.bytes"},
	{kerr.InvalidRecord, failure.Reject, "check the topic's rules: a compacted topic needs a key on every record"},
	{kerr.InvalidTimestamp, failure.Reject, "correct this machine's clock"},
	{kerr.InvalidTopicException, failure.Reject, "use only letters, digits, dots, hyphens and underscores in the topic"},
	{errHungUpOnSASL, failure.Retry, "check the user, the password and the mechanism"},
	{kerr.UnknownTopicOrPartition, failure.Retry, "create the topic, or correct its name"},
	{kerr.InvalidReplicationFactor, failure.Retry, "create the topic, or start as many brokers as their default.replication.factor"},
	{kerr.PolicyViolation, failure.Retry, "create the topic as the cluster's policy asks"},
	{kerr.NotEnoughReplicas, failure.Retry, "bring back enough brokers to meet the topic's min.insync.replicas"},
}

// Classify gives err its class and fix. work says what failed, as in "joining
// group billing". Nil stays nil.
func Classify(work string, err error) error {
	if err == nil {
		return nil
	}
	classified := &failure.Error{Class: failure.ClassOf(err), Err: fmt.Errorf("%s: %w", work, err)}
	if failure.IsClassified(err) {
		return classified
	}
	for _, verdict := range verdicts {
		if errors.Is(err, verdict.err) {
			classified.Class, classified.Fix = verdict.class, verdict.fix
			return classified
		}
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		classified.Class = failure.Stop
		classified.Fix = "give the broker's CA in tls.root_cas_file, and use an address or tls.server_name that its certificate names"
	} else if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		// A retry, since credentials that are rotated are read again.
		classified.Fix = "present a certificate that the broker trusts, in tls.client_certs, KAFKA_KEYSTORE_PATH or KAFKA_CERTIFICATE"
	} else if errors.Is(err, errHandshake) {
		classified.Fix = "use the broker's TLS listener, or set tls.enabled: false"
	} else if _, ok := errors.AsType[*kgo.ErrFirstReadEOF](err); ok {
		// A broker that is shutting down does the same, so this is not a stop.
		classified.Fix = "if the broker is up, match tls and sasl to its listener"
	}
	return classified
}

// IsRebalance reports whether a commit was refused because the group has other members by now.
func IsRebalance(err error) bool {
	return errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.UnknownMemberID)
}
