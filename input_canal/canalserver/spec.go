package canalserver

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/timetext"
)

const (
	fieldAddresses             = "addresses"
	fieldZooKeeper             = "zookeeper"
	fieldSessionTimeout        = "zookeeper_session_timeout"
	fieldDestination           = "destination"
	fieldUser                  = "user"
	fieldPassword              = "password"
	fieldKeepServerFilter      = "keep_server_filter"
	fieldTimeZone              = "time_zone"
	fieldSkipBefore            = "skip_before"
	fieldKeys                  = "keys"
	fieldKeyTables             = "tables"
	fieldKeyColumns            = "columns"
	fieldCache                 = "cache"
	fieldKey                   = "key"
	fieldBatchSize             = "batch_size"
	fieldTimeout               = "timeout"
	fieldFetchInterval         = "fetch_interval"
	fieldXAWait                = "xa_wait"
	fieldIgnoreUnseenRollbacks = "ignore_unseen_xa_rollbacks"
	fieldServerVersion         = "server_version"
	fieldAcceptReplacement     = "accept_replacement_characters"
	fieldClientID              = "client_id"
	fieldNetworkTimeout        = "network_timeout"
	fieldMaxPacketBytes        = "max_packet_bytes"

	canalPort, zooKeeperPort = "11111", "2181"
)

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Reads row changes from a canal server, and acknowledges them once the output has them.").
		Description("The server keeps the position. A destination can have one reader only."+change.MetadataDocs).
		Fields(
			service.NewStringListField(fieldAddresses).
				Description("The servers, as `host:port`. The one that runs the destination is used. Give this or `zookeeper`.").
				Example([]string{"canal-1:11111", "canal-2:11111"}).Default([]string{}),
			service.NewStringListField(fieldZooKeeper).
				Description("The `canal.zkServers` of a cluster, as `host:port`, the last with any `/chroot`. The running server is found there, and one reader is elected among Sluice's processes and canal's Java clients.").
				Example([]string{"zk-1:2181", "zk-2:2181", "zk-3:2181"}).Default([]string{}),
			service.NewStringField(fieldDestination).Description("The name of the canal instance.").Example("example"),
			service.NewStringField(fieldUser).Description("The server's `canal.user`.").Default(""),
			service.NewStringField(fieldPassword).Description("The password whose hash is the server's `canal.passwd`.").Default("").Secret()).
		Fields(fields.NewTableFilter()...).
		Fields(
			service.NewBoolField(fieldKeepServerFilter).
				Description("Leave the destination's filter as it is, and apply `tables` only here. Otherwise `tables`, if given, replaces that filter.").
				Default(false),
			service.NewStringField(fieldTimeZone).
				Description("The time zone of the canal server's JVM, in which it writes TIMESTAMP values. Required once one appears.").
				Examples("Asia/Shanghai", "UTC", "+08:00").Optional(),
			service.NewStringField(fieldSkipBefore).
				Description("Acknowledge and drop changes until the first at or after this time: "+timetext.Forms+". It cannot move the cursor back.").
				Optional(),
			service.NewObjectListField(fieldKeys,
				service.NewStringListField(fieldKeyTables).Description("The tables, in the form of the input's `tables`."),
				service.NewStringListField(fieldKeyColumns).Description("The key's columns, in order.")).
				Description("Keys that canal does not tell: it gives a primary key's columns in table order, and may not mark a unique key that stands in for one. The first match is used.").
				Default([]any{}).Advanced(),
			service.NewObjectField(checkpoint.FieldName,
				service.NewStringField(fieldCache).Description("The label of a `redis_checkpoint` cache.").Default(""),
				service.NewStringField(fieldKey).Description("The lease's name in that cache. The default is made of the stream and the input's label.").Default("")).
				Description("A lease for hot standby: of the processes that share it, one reads and the others wait. The position stays on the canal server."),
			service.NewIntField(fieldBatchSize).
				Description("How much to fetch at once: KiB of binlog, or entries if the server's `canal.instance.memory.batch.mode` is ITEMSIZE.").
				Default(256),
			fields.NewDuration(fieldTimeout).
				Description("How long an idle server may hold a fetch, which is the most latency that it adds. After a fetch that found changes, the next never waits.").
				Default("5ms"),
			fields.NewDuration(fieldFetchInterval).Description("A pause after a fetch that found nothing.").Default("0s"),
			fields.NewDuration(fieldXAWait).
				Description("How long the rows of an XA transaction, and all behind them, wait for its commit or rollback. Canal reports neither for a one-phase commit. A later rollback is undone with the opposite changes.").
				Default("1s").Advanced(),
			service.NewBoolField(fieldIgnoreUnseenRollbacks).
				Description("Pass over the rollback of an XA transaction that this process has not seen. It is otherwise rejected, since an earlier process may have delivered the rows. Safe if XA transactions change only tables that canal filters out.").
				Default(false).Advanced(),
			service.NewStringField(fieldServerVersion).
				Description("The server's release, which canal does not send. Needed once a JSON document has a backslash that releases write differently.").
				Example("1.1.4").Default("").Advanced(),
			fields.NewDuration(fieldSessionTimeout).
				Description("How long ZooKeeper waits for a silent reader before another may take over. ZooKeeper keeps it within its own limits.").
				Default("30s").Advanced(),
			service.NewBoolField(fieldAcceptReplacement).
				Description("Deliver text that holds U+FFFD. It is otherwise rejected, as the mark of a column that canal read in the wrong charset.").
				Default(false).Advanced(),
			service.NewIntField(fieldClientID).
				Description("The id that the server keeps the cursor under. Canal's Java client always uses 1001. Another id does not make a second reader safe.").
				Default(javaClientID).Advanced(),
			fields.NewDuration(fieldNetworkTimeout).
				Description("How long connecting or one answer may take, on top of `timeout`, before the connection is given up.").
				Default("30s").Advanced(),
			service.NewIntField(fieldMaxPacketBytes).Description("The largest batch that is accepted.").Default(512<<20).Advanced())
}
