package testserver

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// RedisProxy stands in for the proxy of Aliyun's Redis, in front of real servers.
// It speaks RESP2, splits DEL and MSET among the shards, and sends a script to
// the shard of its first key.
type RedisProxy struct {
	Shards []*Redis
	// ChecksScripts is the setting script_check_enable.
	ChecksScripts bool
	// Refuses has the error for each command, in lower case, that is not passed on.
	Refuses map[string]string
}

// Start returns the proxy's URL.
func (p RedisProxy) Start(tb testing.TB) string {
	tb.Helper()
	return "redis://" + acceptEach(tb, func(client net.Conn) { go p.serve(client) })
}

// ShardOf returns the server on which a client of the proxy finds key.
func (p RedisProxy) ShardOf(key string) *Redis { return p.Shards[redisSlot(key)%len(p.Shards)] }

// shardLinks are one client's connections to the shards.
type shardLinks map[*Redis]*bufio.ReadWriter

func (p RedisProxy) serve(client net.Conn) {
	defer client.Close()
	links := shardLinks{}
	for _, shard := range p.Shards {
		conn, err := net.Dial("tcp", shard.Addr)
		if err != nil {
			return
		}
		defer conn.Close()
		links[shard] = bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn))
	}
	for requests := bufio.NewReader(client); ; {
		_, command := readRESP(requests)
		if len(command) == 0 {
			return
		}
		if _, err := io.WriteString(client, p.answer(links, command)); err != nil {
			return
		}
	}
}

func (p RedisProxy) answer(links shardLinks, command []string) string {
	name := strings.ToLower(command[0])
	if refusal, refused := p.Refuses[name]; refused {
		return "-" + refusal + "\r\n"
	}
	switch name {
	case "hello", "client":
		return "-ERR unknown command '" + name + "'\r\n"
	case "info":
		const info = "redis_version:4.0.11\r\nmaxmemory_policy:volatile-lru\r\ncluster_enabled:1\r\n"
		return fmt.Sprintf("$%d\r\n%s\r\n", len(info), info)
	case "eval", "evalsha":
		count, _ := strconv.Atoi(command[2])
		if refusal := p.refuseScript(name == "eval", command[1], command[3:3+count]); refusal != "" {
			return "-" + refusal + "\r\n"
		}
		return links.ask(p.ShardOf(command[3]), command)
	case "multi", "exec":
		var longest string
		for _, shard := range p.Shards {
			if reply := links.ask(shard, command); len(reply) > len(longest) {
				longest = reply
			}
		}
		return longest
	case "del", "mset":
		return p.split(links, command, map[string]int{"del": 1, "mset": 2}[name])
	}
	return links.ask(p.ShardOf(command[min(1, len(command)-1)]), command)
}

// split gives the last shard's reply, or the first error.
func (p RedisProxy) split(links shardLinks, command []string, argsPerKey int) (reply string) {
	parts := map[*Redis][]string{}
	for args := range slices.Chunk(command[1:], argsPerKey) {
		parts[p.ShardOf(args[0])] = append(parts[p.ShardOf(args[0])], args...)
	}
	for shard, args := range parts {
		reply = links.ask(shard, append([]string{command[0]}, args...))
		if strings.HasPrefix(reply, "-") {
			break
		}
	}
	return reply
}

func (l shardLinks) ask(shard *Redis, command []string) string {
	link := l[shard]
	fmt.Fprintf(link, "*%d\r\n", len(command))
	for _, arg := range command {
		fmt.Fprintf(link, "$%d\r\n%s\r\n", len(arg), arg)
	}
	_ = link.Flush()
	reply, _ := readRESP(link.Reader)
	return cmp.Or(reply, "-ERR the shard has gone\r\n")
}

// readRESP returns a value as it was sent, and the strings in it. Both are empty
// once the connection has ended.
func readRESP(from *bufio.Reader) (raw string, texts []string) {
	raw, err := from.ReadString('\n')
	if err != nil {
		return "", nil
	}
	switch count, _ := strconv.Atoi(strings.TrimSpace(raw[1:])); {
	case raw[0] == '$' && count >= 0:
		text := make([]byte, count+2)
		if _, err := io.ReadFull(from, text); err != nil {
			return "", nil
		}
		return raw + string(text), []string{string(text[:count])}
	case raw[0] == '*':
		parts := []string{raw}
		for range count {
			part, inPart := readRESP(from)
			if part == "" {
				return "", nil
			}
			parts, texts = append(parts, part), append(texts, inPart...)
		}
		return strings.Join(parts, ""), texts
	}
	return raw, nil
}
