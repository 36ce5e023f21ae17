package testserver

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// The cases have the forms that Aliyun's support and its users report as refused or as taken.
func TestTheStandInRefusesWhatAliyunsProxyDoes(t *testing.T) {
	for script, refused := range map[string]bool{
		`return redis.call('get', KEYS[1])`:                       false,
		`KEYS[1] = KEYS[1] .. 'x'; redis.call('set', KEYS[1], 1)`: false,
		`local k = KEYS[1]; redis.call('get', k)`:                 true,
		`redis.call('get', KEYS[1] .. 'x')`:                       true,
		`redis.call('get', ARGV[1])`:                              true,
		`for i = 1, #KEYS do redis.call('del', KEYS[i]) end`:      true,
		`redis.call(ARGV[1], KEYS[1])`:                            true,
		`redis.call('set', KEYS[1], redis.call('get', KEYS[2]))`:  true,
		`redis.call('hset', KEYS[1], unpack(ARGV))`:               true,
	} {
		require.Equal(t, refused, RefuseScriptText(script) != "", script)
	}
	require.Equal(t, []int{12182, 12182}, []int{redisSlot("foo"), redisSlot("a{foo}b")})
}
