package redis

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// Releases run side by side during an upgrade, and each must end the other's sessions.
func TestWhatTheFenceStoresNeverChanges(t *testing.T) {
	t.Parallel()
	s, ctx := startSite(t, "single"), t.Context()
	const field = "${! @table }:${! this.key.id }"
	for _, stored := range []string{`{"0123456789abcdef":{"1":99999999}}`, "not JSON", "7"} {
		s.server.Client.HSet(ctx, "sluice:fence", field, stored, "another", "kept")
		persist(t, s.open(t, "mode: set"), filler)
		require.Regexp(t, `^\{"[0-9a-f]{16}":\{"1":1\}\}$`, s.server.Client.HGet(ctx, "sluice:fence", field).Val())
	}

	merged := append(fromPartition(7, set(1, "b")), fromPartition(8, set(2, "b"))...)
	require.NoError(t, s.open(t, "mode: set").Write(ctx, merged))
	require.Equal(t, []string{"b", "b"}, []string{s.value(t, 1), s.value(t, 2)})
	require.ElementsMatch(t, []string{field, field + " orders:7", field + " orders:8", "another"}, s.server.Client.HKeys(ctx, "sluice:fence").Val())
	require.ElementsMatch(t, []string{"t:1", "t:2", "sluice:fence"}, s.server.Client.Keys(ctx, "*").Val())
	require.Negative(t, s.server.Client.TTL(ctx, "sluice:fence").Val())

	held := s.Hold(row1)
	killWriting(t, s.open(t, "mode: set"), held, filler, set(1, "c"))
	require.Contains(t, held.Text(t), "watch\r\n$49\r\nsluice:fence:watch:"+field+"\r\n")
}

func TestClearAndRowsLeaveTheFenceAlone(t *testing.T) {
	t.Parallel()
	server, ctx := testserver.StartRedis(t), t.Context()
	require.NoError(t, write(t, open(t, server, "mode: set"), set(1, "a")))
	server.Client.Set(ctx, "sluice:fenced", "x", 0)
	for _, settings := range []string{"mode: invalidate", "mode: set, fence_key: 'sluice:mine'"} {
		require.NoError(t, write(t, open(t, server, "on_truncate: clear, "+settings), `{"op":"truncate","table":"sluice"}`))
	}
	require.ElementsMatch(t, []string{"t:1", "sluice:fence", "sluice:mine"}, server.Client.Keys(ctx, "*").Val())

	require.Equal(t, failure.Reject, failure.ClassOf(write(t, open(t, server, "mode: set, fence_key: 't:5'"), set(5, "a"))))
	err := write(t, open(t, server, "mode: set, fence_key: 't:1'"), set(2, "a"))
	require.Equal(t, failure.Stop, failure.ClassOf(err))
	require.ErrorContains(t, err, "set fence_key to another")
	require.Equal(t, `{"v":"a"}`, server.Client.Get(ctx, "t:1").Val())
}

func TestAFullServerStillTakesDeletesAndClears(t *testing.T) {
	t.Parallel()
	server, ctx := testserver.StartRedis(t), t.Context()
	require.NoError(t, write(t, open(t, server, "mode: hash"), set(1, "a"), set(3, "a")))
	require.NoError(t, server.Client.ConfigSet(ctx, "maxmemory", "1").Err())
	w := open(t, server, "mode: hash, on_truncate: clear")
	require.ErrorContains(t, write(t, w, filler), "raise its maxmemory")
	require.NoError(t, write(t, w, remove(1)))
	require.Equal(t, []string{"t:3"}, server.Client.Keys(ctx, "t:*").Val())
	require.NoError(t, write(t, w, truncate))
	require.Empty(t, server.Client.Keys(ctx, "t:*").Val())
}

func TestAUserWhoCannotKeepTheFenceIsToldWhatToGrant(t *testing.T) {
	t.Parallel()
	server, ctx := testserver.StartRedis(t), t.Context()
	grant := func(rules string) {
		command := []any{"acl", "setuser", "app"}
		for rule := range strings.FieldsSeq(rules) {
			command = append(command, rule)
		}
		require.NoError(t, server.Client.Do(ctx, command...).Err())
	}
	const (
		old   = "reset on >pw ~t:* +del +mset +set "
		added = "~sluice:fence* +eval +hget +hset +del +watch +multi +exec"
		login = "mode: set, user: app, password: pw"
	)
	for _, rules := range []string{"", added + " -eval", added + " -hget", added + " -hset", added + " -watch", added + " -multi", added + " -exec", "+@all"} {
		grant(old + rules)
		w := open(t, server, login)
		for _, err := range []error{w.Check(ctx).Err(), write(t, w, filler, set(1, "a"))} {
			require.ErrorContains(t, err, "ACL SETUSER app "+added, rules)
			require.Equal(t, failure.Stop, failure.ClassOf(err), rules)
		}
		require.Empty(t, server.Client.Keys(ctx, "t:*").Val(), rules)
	}
	for rules, settings := range map[string]string{added: "", "+@all": "fence_key: 't:fence'", "": "fence_key: ''"} {
		grant(old + rules)
		require.NoError(t, server.Client.FlushAll(ctx).Err())
		w := open(t, server, login+", "+settings)
		require.NoError(t, w.Check(ctx).Err())
		require.Zero(t, server.Client.DBSize(ctx).Val(), "the doctor stores nothing")
		require.NoError(t, write(t, w, filler, set(1, "a")))
		require.NoError(t, write(t, w, remove(2), set(1, "b")))
		require.Equal(t, []any{`{"v":"b"}`, nil}, server.Client.MGet(ctx, "t:1", "t:2").Val())
	}
}

func TestTheFenceNeedsScriptsButNoAdministration(t *testing.T) {
	t.Parallel()
	managed := testserver.StartRedis(t, `rename-command CLIENT ""`, `rename-command CONFIG ""`, `rename-command SCRIPT ""`, `rename-command TIME ""`)
	require.NoError(t, write(t, open(t, managed, "mode: set"), filler, set(1, "a")))
	require.Equal(t, `{"v":"a"}`, managed.Client.Get(t.Context(), "t:1").Val())

	w := open(t, testserver.StartRedis(t, `rename-command EVAL ""`), "mode: set")
	for _, err := range []error{w.Check(t.Context()).Err(), write(t, w, set(1, "a"))} {
		require.ErrorContains(t, err, `set fence_key: ""`)
		require.Equal(t, failure.Stop, failure.ClassOf(err))
	}
}
