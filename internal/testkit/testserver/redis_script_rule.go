package testserver

import (
	"regexp"
	"slices"
	"strings"
)

const badScript = "ERR bad lua script for redis cluster, "

var (
	redisCall      = regexp.MustCompile(`redis\.p?call`)
	literalCommand = regexp.MustCompile(`^\(\s*(?:'\w+'|"\w+")\s*[,)]`)
	literalKey     = regexp.MustCompile(`^\s*KEYS\[\d+\]\s*[,)]`)
)

// refuseScript applies the rules of Aliyun's manual. One key is needed even with the check off.
func (p RedisProxy) refuseScript(hasText bool, script string, keys []string) string {
	switch {
	case len(keys) == 0:
		return "ERR for redis cluster, eval/evalsha number of keys can't be negative or zero"
	case !p.ChecksScripts:
		return ""
	case slices.ContainsFunc(keys, func(key string) bool { return redisSlot(key) != redisSlot(keys[0]) }):
		return "ERR eval/evalsha command keys must be in same slot"
	case hasText:
		return RefuseScriptText(script)
	}
	return ""
}

// RefuseScriptText returns the error of Aliyun's proxy for a script, or nothing.
// It takes a command's first argument for its only key.
func RefuseScriptText(script string) string {
	if strings.Contains(script, "unpack") {
		return badScript + "unpack is not supported" // the manual does not give the words
	}
	for _, at := range redisCall.FindAllStringIndex(script, -1) {
		call := script[at[1]:]
		command := literalCommand.FindString(call)
		switch {
		case command == "":
			return badScript + "first parameter of redis.call/redis.pcall must be a single literal string"
		case !literalKey.MatchString(call[len(command):]):
			return badScript + "all the keys that the script uses should be passed using the KEYS array, and KEYS should not be in expression"
		case redisCall.MatchString(inBrackets(call)):
			return badScript + "nested redis.call/redis.pcall"
		}
	}
	return ""
}

// inBrackets returns text up to the bracket that closes its first.
func inBrackets(text string) string {
	depth := 0
	for i, c := range text {
		depth += map[rune]int{'(': 1, ')': -1}[c]
		if depth == 0 {
			return text[:i]
		}
	}
	return text
}

var hashTag = regexp.MustCompile(`^[^{]*\{([^}]+)\}`)

// redisSlot is the CRC-16/XMODEM of the key or its hash tag, in 14 bits.
func redisSlot(key string) int {
	if tagged := hashTag.FindStringSubmatch(key); tagged != nil {
		key = tagged[1]
	}
	var crc uint16
	for _, b := range []byte(key) {
		crc ^= uint16(b) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*0x1021
		}
	}
	return int(crc % 16384)
}
