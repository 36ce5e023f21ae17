package redis

import (
	"context"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/redisclient"
	"github.com/sluice/sluice/internal/rowsink"
)

// One DEL or MSET takes a run of keys, which costs Redis far less than a
// command for each. These limits keep it short for other clients.
const (
	runKeys  = 256
	runBytes = 1 << 20
)

// replaceHash does on a cluster what MULTI does elsewhere, in one command that a node can redirect.
const replaceHash = `redis.call('del', KEYS[1])
for i = 2, #ARGV, 2 do redis.call('hset', KEYS[1], ARGV[i], ARGV[i+1]) end
if ARGV[1] ~= '0' then redis.call('pexpire', KEYS[1], ARGV[1]) end
return 1`

// forEver is the lifetime of a key with no ttl.
const forEver = "0"

// pipeline makes the commands that write rows to one server.
type pipeline struct {
	*redisclient.Commands
	to                    server
	isHash, inTransaction bool
	ttlMS                 string
	// args is room for the arguments of one command after another.
	args []string
}

func (w *writer) newPipeline(commands *redisclient.Commands, to server) *pipeline {
	return &pipeline{Commands: commands, to: to, isHash: w.mode == modeHash, ttlMS: strconv.FormatInt(w.ttl.Milliseconds(), 10)}
}

// queue adds plain commands. For a cluster's node, each write is one command.
func (p *pipeline) queue(writes []rowsink.Write) {
	for len(writes) > 0 {
		count := 1
		if p.to.asking {
			p.Add("asking")
		}
		switch write := &writes[0]; {
		case write.Action != rowsink.Put:
			count = p.addRun("del", writes)
		case p.isHash:
			p.putHash(write.Location[0], write.Value)
		case p.ttlMS != forEver:
			p.Add("set", write.Location[0], write.Value, "px", p.ttlMS)
		default:
			count = p.addRun("mset", writes)
		}
		writes = writes[count:]
	}
}

// addRun gives one DEL or MSET the first writes, and returns how many.
func (p *pipeline) addRun(command string, writes []rowsink.Write) (count int) {
	p.args = append(p.args[:0], command)
	most, isPut := min(len(writes), runKeys), writes[0].Action == rowsink.Put
	if p.to.isNode {
		most = 1
	}
	for size := 0; count < most && size < runBytes && (writes[count].Action == rowsink.Put) == isPut; count++ {
		write := &writes[count]
		p.args = append(p.args, write.Location[0])
		if isPut {
			p.args, size = append(p.args, write.Value), size+len(write.Value)
		}
	}
	p.Add(p.args...)
	return count
}

// appendFields adds the name and the text of each column that is not NULL.
func appendFields(args []string, row string) []string {
	gjson.Parse(row).ForEach(func(name, column gjson.Result) bool {
		if column.Type != gjson.Null {
			args = append(args, name.Str, rowsink.Text(column))
		}
		return true
	})
	return args
}

// putHash replaces the whole hash at once: a field whose column became NULL
// goes, and no reader sees the key missing or half written.
func (p *pipeline) putHash(key, row string) {
	p.args = appendFields(p.args[:0], row)
	switch {
	case len(p.args) == 0:
		p.Add("del", key)
	case p.to.isNode:
		p.AddLong([]string{"eval", replaceHash, "1", key, p.ttlMS}, p.args)
	default:
		if !p.inTransaction {
			p.Add("multi")
			defer p.Add("exec")
		}
		p.Add("del", key)
		p.AddLong([]string{"hset", key}, p.args)
		if p.ttlMS != forEver {
			p.Add("pexpire", key, p.ttlMS)
		}
	}
}

// ask sends commands, and returns their replies unless one is an error.
func (s server) ask(ctx context.Context, add func(*redisclient.Commands)) ([]redisclient.Reply, error) {
	replies, err := s.wire.Send(ctx, add).Wait(ctx)
	for i := 0; err == nil && i < len(replies); i++ {
		err = replies[i].Err
	}
	return replies, err
}
