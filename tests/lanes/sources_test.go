package lanes_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	pb "github.com/sluice/sluice/internal/testkit/canalpb"
	"github.com/sluice/sluice/internal/testkit/testcanal"
	"github.com/sluice/sluice/internal/testkit/testdts"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// source gives a server the steps, and returns an input that reads them with these further fields.
type source func(tb testing.TB, steps []step, fields string) string

var sources = map[string]source{"mysql_binlog": binlog, "canal_server": canal, "aliyun_dts": dts, "kafka_consumer": kafka}

func binlog(tb testing.TB, steps []step, fields string) string {
	server := testserver.SharedMySQL(tb, testserver.MySQL84)
	database := server.NewDatabase(tb)
	start, statements := server.Position(tb), []string{"CREATE TABLE t (id INT PRIMARY KEY, n INT)", "SET autocommit = 0"}
	for _, s := range steps {
		statement := fmt.Sprintf("INSERT INTO t VALUES (%d, %d) ON DUPLICATE KEY UPDATE n = %[2]d", s.id, s.n)
		if s.isStatement {
			statement = s.sql()
		} else if s.movedFrom != 0 {
			statement = fmt.Sprintf("UPDATE t SET id = %d, n = %d WHERE id = %d", s.id, s.n, s.movedFrom)
		}
		statements = append(statements, statement)
	}
	server.Exec(tb, database, append(statements, "SET autocommit = 1")...)
	return fmt.Sprintf("{mysql_binlog: {dsn: %q, tables: [%s.t], start_from: %q, %s}}", server.DSN(), database, start, fields)
}

func canal(tb testing.TB, steps []step, fields string) string {
	server, log := testcanal.Start(tb), testcanal.NewLog()
	table := testcanal.Table{Database: "shop", Name: "t", Columns: []testcanal.Column{{Name: "id", Type: "int", Key: true}, {Name: "n", Type: "int"}}}
	row := func(id, n int) testcanal.Row { return testcanal.Row{strconv.Itoa(id), strconv.Itoa(n)} }
	for _, s := range steps {
		switch {
		case s.isStatement:
			server.Append(log.Statement(table, []pb.EventType{pb.EventType_TRUNCATE, pb.EventType_ALTER}[s.n%2], s.sql()))
		case s.movedFrom != 0:
			server.Append(log.Begin(""), log.Update(table, row(s.movedFrom, s.n-1), row(s.id, s.n)), log.End(""))
		default:
			server.Append(log.Begin(""), log.Insert(table, row(s.id, s.n)), log.End(""))
		}
	}
	return fmt.Sprintf("{canal_server: {addresses: [%q], destination: example, %s}}", server.Addr, fields)
}

func dts(tb testing.TB, steps []step, fields string) string {
	server, now := testdts.Start(tb), time.Now().Unix()
	for _, s := range steps {
		record := testdts.Record{
			Seconds: now, Object: "shop.t", Key: []string{"id"},
			Fields: []testdts.Field{{Name: "id", Type: 8}, {Name: "n", Type: 8}}, After: []testdts.Value{testdts.Int(s.id), testdts.Int(s.n)},
		}
		if s.isStatement {
			record = testdts.Record{Op: testdts.DDL, Seconds: now, Object: "shop.t", SQL: s.sql()}
		} else if s.movedFrom != 0 {
			record.Op, record.Before = testdts.Update, []testdts.Value{testdts.Int(s.movedFrom), testdts.Int(s.n - 1)}
		}
		server.Append(record)
	}
	return fmt.Sprintf("{aliyun_dts: {%s, %s}}", server.Fields(), fields)
}

// kafka makes barriers of records with no key.
func kafka(tb testing.TB, steps []step, fields string) string {
	cluster := testserver.StartKafka(tb)
	topic, records := cluster.NewTopic(tb, 1), make([]*kgo.Record, len(steps))
	for i, s := range steps {
		records[i] = &kgo.Record{Topic: topic, Value: fmt.Appendf(nil, `{"@event_name":"changed","after":{"id":%d,"n":%d}}`, s.id, s.n)}
		if !s.isBarrier() {
			records[i].Key = []byte(strconv.Itoa(s.id))
		}
	}
	cluster.Produce(tb, records...)
	return fmt.Sprintf("{kafka_consumer: {brokers: [%q], topics: [%s], group: %[2]s, %s}}", cluster.Brokers, topic, fields)
}
