package redisclient

import (
	"bufio"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func readReply(text string) (reply Reply, rest string, err error) {
	from := bufio.NewReaderSize(strings.NewReader(text), len(text))
	err = reply.read(from, 0)
	left, _ := from.Peek(from.Buffered())
	return reply, string(left), err
}

var replies = map[string]Reply{
	"+OK\r\n":            {},
	":-7\r\n":            {Numbers: []int{-7}},
	"$4\r\na\r\nb\r\n":   {Text: "a\r\nb"},
	"$-1\r\n":            {},
	"*-1\r\n":            {},
	"*0\r\n":             {IsList: true},
	"-MOVED 1 there\r\n": {Err: refusal("MOVED 1 there")},
	"*4\r\n:1\r\n-OOM a\r\n*1\r\n:2\r\n-ERR b\r\n": {IsList: true, Numbers: []int{1, 2}, Err: refusal("OOM a")},
}

func TestAReplyIsReadToItsEndAndNoFurther(t *testing.T) {
	for text, want := range replies {
		reply, rest, err := readReply(text + "+next\r\n")
		require.NoError(t, err)
		require.Equal(t, want, reply)
		require.Equal(t, "+next\r\n", rest)
	}
	for _, text := range []string{"HTTP/1.1 400\r\n", "+OK\n", "$1\r\nab\r\n", "$-2\r\n", "$99999999999\r\n", "_\r\n", strings.Repeat("*1\r\n", 9) + ":1\r\n"} {
		_, _, err := readReply(text)
		require.Error(t, err, text)
	}
}

func FuzzReply(f *testing.F) {
	for text := range replies {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, rest, err := readReply(text); err == nil {
			_, _, err = readReply(text[:len(text)-len(rest)-1])
			require.Error(t, err, "a reply that is cut short passes")
		}
	})
}

func TestCommandsKeepTextAsText(t *testing.T) {
	for _, length := range []int{0, 9, 10, 99, 100, 12345} {
		var commands Commands
		arg := strings.Repeat("\r\n*1", length)[:length]
		commands.Add(arg)
		reply, rest, err := readReply(string(commands.text))
		require.NoError(t, err)
		require.Equal(t, Reply{IsList: true, Text: arg}, reply)
		require.Empty(t, rest)
	}
}
