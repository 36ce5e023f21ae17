package redisclient

import (
	"crypto/tls"
	"errors"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/failure"
)

// FixDirect is the way around a proxy that spreads keys over shards.
const FixDirect = "set `kind: cluster` and give the address of the cluster's nodes, not of a proxy (at Aliyun, the direct connection address)"

// code matches an error by its first words. Redis 6 quotes those of a script's
// command after a colon, as an aborted transaction does.
func code(pattern string) string { return `(?:^|^ERR |: -?)(?:` + pattern + `)\b` }

var (
	// denied matches an ACL's refusal, which each version words anew within a script.
	denied = regexp.MustCompile(`NOPERM|ACL failure in script|user executing the script can't`)
	// unsupported matches a command that a server has renamed, or that a proxy does not pass on.
	unsupported = regexp.MustCompile(`(?i)(unknown|unsupported) (redis )?command|not support|command .*(not allowed|is disabled)$`)
	wrongType   = regexp.MustCompile(code("WRONGTYPE"))
	redirect    = regexp.MustCompile(`^(MOVED|ASK) `)
	// sharded matches keys that one command may not have together.
	sharded = regexp.MustCompile(`CROSSSLOT|in (the )?same slot|non local key|^MOVED `)
)

// verdicts lists the answers of a server that may need a person, and the first
// match counts. Any other is a retry. None is a reject, since Redis has no
// opinion on a value.
var verdicts = failure.Signs{
	failure.NewSign(code("WRONGPASS"), failure.Stop, "correct the user and password"),
	failure.NewSign(code("NOAUTH"), failure.Stop, "set password"),
	failure.NewSign(denied.String(), failure.Stop, "grant this user the command and the key with ACL SETUSER"),
	failure.NewSign(code("DB index is out of range"), failure.Stop, "correct the database number in the URL"),
	failure.NewSign(code("This instance has cluster support disabled"), failure.Stop, "remove `kind: cluster`"),
	failure.NewSign(wrongType.String(), failure.Stop, "something else uses that key: choose another"),
	failure.NewSign(code("bad lua script"), failure.Stop, "a proxy refuses the script: set its script_check_enable to 0, or "+FixDirect),
	failure.NewSign(`number of keys can't be negative or zero|numkeys must be bigger than zero`, failure.Stop, FixDirect),

	failure.NewSign(code("OOM"), failure.Retry, "free memory on the server, or raise its maxmemory"),
	failure.NewSign(code("READONLY|MASTERDOWN"), failure.Retry, "unless a failover is under way, give the master's address"),
	failure.NewSign(code("MISCONF"), failure.Retry, "the server cannot save its data: free its disk, or see its log"),
	failure.NewSign(code("NOREPLICAS"), failure.Retry, "bring back the server's replicas, or lower its min-replicas-to-write"),
	failure.NewSign(code("LOADING"), failure.Retry, "wait until the server has loaded its data"),
	failure.NewSign(code("BUSY"), failure.Retry, "wait for the script that holds the server, or end it with SCRIPT KILL"),
	failure.NewSign(`CLUSTERDOWN|while the cluster is down`, failure.Retry, "bring back the cluster's failed masters, and give every slot a master"),
	failure.NewSign(code("max number of clients"), failure.Retry, "close other connections, or raise the server's maxclients"),
	failure.NewSign(code("Protocol error: invalid bulk length"), failure.Retry, "raise the server's proto-max-bulk-len"),

	failure.NewSign(unsupported.String(), failure.Stop, "allow the command on the server or its proxy, or use a Redis that has it"),
}

// says reports whether err is an answer of the server that matches sign.
func says(err error, sign *regexp.Regexp) bool {
	answer, isAnswer := errors.AsType[redis.Error](err)
	return isAnswer && sign.MatchString(Words(answer))
}

// Words is err without Redis's echo of an unknown command, which can hold a row or a password.
func Words(err error) string {
	words, _, _ := strings.Cut(err.Error(), ", with args beginning with")
	return words
}

type serverError struct {
	address string
	cause   error
}

func (e serverError) Error() string { return "on Redis " + e.address + ": " + Words(e.cause) }
func (e serverError) Unwrap() error { return e.cause }

// IsDenied reports whether the user lacks a command or a key.
func IsDenied(err error) bool { return says(err, denied) }

// IsWrongType reports whether a key holds another kind of value than the command takes.
func IsWrongType(err error) bool { return says(err, wrongType) }

// IsUnsupported reports whether the server, or its proxy, has no such command.
func IsUnsupported(err error) bool { return says(err, unsupported) }

// IsRedirect reports whether a cluster's node has named another for the key.
func IsRedirect(err error) bool { return err != nil && says(err, redirect) }

// IsSharded reports whether a server that was taken for a single one has refused
// keys because they are on several shards.
func (c *Client) IsSharded(err error) bool { return !c.IsCluster() && says(err, sharded) }

// Classify gives err its class and fix, and names the server. Nil, and an error
// that has its class, stay as they are. A retry will use new connections.
func (c *Client) Classify(err error) error {
	if err == nil || failure.IsClassified(err) {
		return err
	}
	classified := &failure.Error{Err: serverError{c.Address, err}}
	if answer, isAnswer := errors.AsType[redis.Error](err); isAnswer {
		verdict, _ := verdicts.Find(Words(answer))
		classified.Class, classified.Fix = verdict.Class, verdict.Fix
	}
	if c.IsSharded(err) {
		classified.Class, classified.Fix = failure.Stop, FixDirect
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		classified.Class, classified.Fix = failure.Stop, "give the server's CA in tls.root_cas_file, and use a host that its certificate names"
	}
	if classified.Class == failure.Retry {
		c.reconnect()
	}
	return classified
}
