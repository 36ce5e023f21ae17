package redis

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/redisclient"
	"github.com/sluice/sluice/internal/rowsink"
)

// Check is preflight.Checker's.
func (w *writer) Check(ctx context.Context) (findings preflight.Findings) {
	masters, err := w.client.Info(ctx)
	if redisclient.IsDenied(err) || redisclient.IsUnsupported(err) { // writing needs no INFO
		findings.Warn(err)
	} else if err != nil {
		findings.Fail(err)
		return findings
	}
	for address, info := range masters {
		if info["role"] == "slave" {
			findings.Fail(failure.Retryf("Redis %s is a replica, and takes no writes", address).
				WithFix("give the address of its master, %s:%s", info["master_host"], info["master_port"]))
		}
		if redisclient.Mode(info) == "cluster" && !w.client.IsCluster() {
			findings.Fail(failure.Stopf("Redis %s is part of a cluster", address).WithFix("set `kind: cluster`"))
		}
	}
	switch {
	case findings.Err() != nil:
	case w.fence != nil:
		findings.Fail(w.checkFence(ctx))
	default:
		findings.Fail(w.checkUnfenced(ctx))
	}
	return findings
}

// checkUnfenced deletes keys that do not exist, in the commands that rows take.
func (w *writer) checkUnfenced(ctx context.Context) error {
	probes := make([]rowsink.Write, 2)
	for i := range probes {
		probes[i] = rowsink.Write{Location: rowsink.Location{defaultFenceKey + ":probe:" + rand.Text()}, Action: rowsink.Delete}
	}
	err := w.applyAlone(ctx, stream{}, probes)
	if redisclient.IsDenied(err) { // the user may be kept to its rows' keys
		err = nil
	}
	if err != nil || w.mode != modeHash || w.client.IsCluster() {
		return err
	}
	_, err = w.onlyServer().ask(ctx, func(commands *redisclient.Commands) {
		commands.Add("multi")
		commands.Add("exec")
	})
	if !redisclient.IsDenied(err) {
		return w.client.Classify(err)
	}
	return nil
}

//go:embed mark.lua
var markScript string

// markCount is so many keys that they do not all belong to one shard by chance.
const markCount = 24

var errSharded = errors.New("its keys are spread over shards, and a script reaches only one")

// sendProbed sends a command, and behind it a trial of what the fence relies
// on and a write would not miss. Without HGET a write is refused for ever, and
// without WATCH or MULTI it lands unchecked. Its errors are classified.
func (f *fence) sendProbed(ctx context.Context, s server, of stream, command []string) (redisclient.Reply, error) {
	replies, err := s.ask(ctx, func(commands *redisclient.Commands) {
		commands.Add(command...)
		commands.Add("hget", s.fenceKey, of.name)
		if !s.isNode {
			commands.Add("watch", s.tripwire(of))
			commands.Add("multi")
			commands.Add("exec")
			s.countStrays(commands)
		}
	})
	if err == nil && !s.isNode && !slices.Equal(replies[len(replies)-1].Numbers, []int{0}) {
		err = errSharded
	}
	if err != nil {
		return redisclient.Reply{}, f.explain(err)
	}
	return replies[0], nil
}

// countStrays makes keys in a script, deletes them outside it, and asks the script
// how many are left. A proxy that sends a script to the shard of its first key,
// unchecked, would have rows written where no reader finds them.
func (s server) countStrays(commands *redisclient.Commands) {
	marks, nonce := make([]string, markCount), rand.Text()
	for i := range marks {
		marks[i] = fmt.Sprintf("%s:probe:%s:%d", s.fenceKey, nonce, i)
	}
	mark := func(creates bool) {
		commands.Add(slices.Concat([]string{"eval", markScript, strconv.Itoa(markCount)}, marks, []string{flag(creates)}, marks)...)
	}
	mark(true)
	commands.Add(append([]string{"del"}, marks...)...)
	mark(false)
}

// explain classifies a failure of the fence's own commands. Nil stays nil.
func (f *fence) explain(err error) error {
	const orNoFence = `; failing that, set ` + fieldFenceKey + `: "", and a late write can then win`
	var fix string
	switch {
	case redisclient.IsDenied(err):
		needed := "+eval +hget +hset +del +watch +multi +exec"
		if f.client.IsCluster() {
			needed = "+eval +hget +hset +del +asking"
		}
		fix = fmt.Sprintf("run ACL SETUSER %s ~%s* %s; for a user that must stay within its keys, put %s among them",
			f.client.User, globEscaper.Replace(f.key), needed, fieldFenceKey)
	case redisclient.IsWrongType(err):
		fix = "something else uses that key: set " + fieldFenceKey + " to another"
	case errors.Is(err, errSharded) || f.client.IsSharded(err):
		fix = redisclient.FixDirect + "; or start " + fieldKey + " and " + fieldFenceKey + " with one {hash tag}, which keeps all rows on one shard" + orNoFence
	case redisclient.IsUnsupported(err):
		fix = "connect to a server with scripts and transactions, or to a cluster's nodes with `kind: cluster`" + orNoFence
	default:
		return f.client.Classify(err)
	}
	return failure.Stopf("on Redis %s: the fence against late writes cannot be kept at %s: %s", f.client.Address, f.key, redisclient.Words(err)).WithFix("%s", fix)
}

// checkFence runs the fence's scripts as a late writer would, which stores nothing.
func (w *writer) checkFence(ctx context.Context) error {
	servers, err := w.servers(ctx)
	nobody := stream{name: "doctor"}
	for i := 0; err == nil && i < len(servers); i++ {
		_, err = w.fence.sendProbed(ctx, servers[i], nobody, append(servers[i].eval(writeScript, nobody), ""))
	}
	return err
}
