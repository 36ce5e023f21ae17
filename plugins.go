package sluice

import (
	_ "github.com/sluice/sluice/cache_checkpoint"       // redis_checkpoint
	_ "github.com/sluice/sluice/input_canal"            // mysql_binlog, canal_server
	_ "github.com/sluice/sluice/input_dts"              // aliyun_dts
	_ "github.com/sluice/sluice/input_kafka"            // kafka_consumer
	_ "github.com/sluice/sluice/output_kafka"           // kafka_producer
	_ "github.com/sluice/sluice/output_lineproto"       // line_protocol
	_ "github.com/sluice/sluice/output_redis"           // redis_writer
	_ "github.com/sluice/sluice/output_search"          // search_writer
	_ "github.com/sluice/sluice/output_sql"             // sql_writer
	_ "github.com/sluice/sluice/processor_changeformat" // change_format
	_ "github.com/sluice/sluice/processor_eventfilter"  // change_filter, event_subscription
	_ "github.com/sluice/sluice/processor_httphandle"   // http_handle
)
