package inputkafka

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestHeartbeatsInAHandoverKeepALeaseButDoNotRenewIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		held := &groupLease{lasts: 30 * time.Second}
		held.reset()
		beat := func() {
			for range 20 {
				time.Sleep(3 * time.Second)
				held.OnBrokerE2E(kgo.BrokerMetadata{}, kmsg.Heartbeat.Int16(), kgo.BrokerE2E{})
			}
		}
		held.joined()
		check := held.current().Err
		held.isHandingOver.Store(true)
		beat()
		require.NoError(t, check())

		time.Sleep(time.Minute)
		beat()
		require.ErrorContains(t, check(), "has not confirmed")

		held.isHandingOver.Store(false)
		beat()
		require.NoError(t, check())
	})
}
