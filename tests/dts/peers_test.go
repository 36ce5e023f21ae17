package dts_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"golang.org/x/text/encoding/simplifiedchinese"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testdts"
)

func TestMain(m *testing.M) {
	testbench.Peers{"avro": readWithAvro, "fetch": fetchOnly}.Serve()
	m.Run()
}

// consume takes the broker and the count of records, and stores no position.
func consume(args []string, visit func(*kgo.Record) error) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(args[0]), kgo.MaxVersions(kversion.V0_11_0()),
		kgo.SASL(plain.Auth{User: testdts.User + "-" + testdts.SID, Pass: testdts.Password}.AsMechanism()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{testdts.Topic: {0: kgo.NewOffset().AtStart()}}))
	if err != nil {
		return err
	}
	defer client.Close()
	for left, _ := strconv.Atoi(args[1]); left > 0 && err == nil; {
		fetches := client.PollFetches(context.Background())
		for record := range fetches.RecordsAll() {
			if err := visit(record); err != nil {
				return err
			}
		}
		left, err = left-fetches.NumRecords(), fetches.Err()
	}
	return err
}

func fetchOnly(args []string) error { return consume(args, func(*kgo.Record) error { return nil }) }

// readWithAvro is the usual Go consumer: franz-go, a general Avro library and encoding/json.
func readWithAvro(args []string) error {
	out := bufio.NewWriterSize(os.Stdout, 256<<10)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return errors.Join(consume(args, func(record *kgo.Record) error {
		e, err := decodeWithAvro(record.Value, record.Offset)
		if e != nil {
			return encoder.Encode(e)
		}
		return err
	}), out.Flush())
}

// recordSchema has the wire layout of DTS's records.
var recordSchema = func() *avro.Schema {
	record := func(name string, fields ...string) string {
		for i, field := range fields {
			fieldName, fieldType, _ := strings.Cut(field, " ")
			if !strings.ContainsAny(fieldType, "[{") {
				fieldType = strconv.Quote(fieldType)
			}
			fields[i] = fmt.Sprintf(`{"name":%q,"type":%s}`, fieldName, fieldType)
		}
		return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(fields, ","))
	}
	list := func(items string) string { return `["null","string",{"type":"array","items":` + items + `}]` }
	const part = ` ["null","int"]`
	values := strings.Join([]string{
		record("Integer", "precision int", "value string"), record("Character", "charset string", "value bytes"),
		record("Decimal", "value string", "precision int", "scale int"), record("Float", "value double", "precision int", "scale int"),
		record("Timestamp", "timestamp long", "millis int"),
		record("DateTime", "year"+part, "month"+part, "day"+part, "hour"+part, "minute"+part, "second"+part, "millis"+part),
		record("Zoned", "value DateTime", "timezone string"),
		record("BinaryGeometry", "type string", "value bytes"), record("TextGeometry", "type string", "value string"),
		record("BinaryObject", "type string", "value bytes"), record("TextObject", "type string", "value string"),
		`{"type":"enum","name":"Empty","symbols":["NULL","NONE"]}`,
	}, ",")
	const again = `"Integer","Character","Decimal","Float","Timestamp","DateTime","Zoned","BinaryGeometry","TextGeometry","BinaryObject","TextObject","Empty"`
	return avro.MustParse(record("Record", "version int", "id long", "seconds long", "position string", "safePosition string",
		"txid string", "sourceType int", "sourceVersion string", "operation int", `object ["null","string"]`,
		`processed ["null",{"type":"array","items":"long"}]`, `tags {"type":"map","values":"string"}`,
		"fields "+list(record("Field", "name string", "type int")), "before "+list(`["null",`+values+`]`), "after "+list(`["null",`+again+`]`)))
}()

type avroRecord struct {
	Version       int32             `avro:"version"`
	ID            int64             `avro:"id"`
	Seconds       int64             `avro:"seconds"`
	Position      string            `avro:"position"`
	SafePosition  string            `avro:"safePosition"`
	TxID          string            `avro:"txid"`
	SourceType    int32             `avro:"sourceType"`
	SourceVersion string            `avro:"sourceVersion"`
	Operation     int32             `avro:"operation"`
	Object        *string           `avro:"object"`
	Processed     []int64           `avro:"processed"`
	Tags          map[string]string `avro:"tags"`
	Fields        []struct {
		Name string `avro:"name"`
		Type int32  `avro:"type"`
	} `avro:"fields"`
	Before []any `avro:"before"`
	After  []any `avro:"after"`
}

type event struct {
	Op       string         `json:"op"`
	Database string         `json:"database"`
	Table    string         `json:"table"`
	Key      map[string]any `json:"key"`
	Before   map[string]any `json:"before"`
	After    map[string]any `json:"after"`
	TimeMS   int64          `json:"ts_ms"`
	Position string         `json:"position"`
}

// decodeWithAvro knows just the operations and types that the benchmark has.
func decodeWithAvro(value []byte, offset int64) (*event, error) {
	var r avroRecord
	if _, err := recordSchema.Decode(value, &r); err != nil || r.Operation > int32(testdts.Update) {
		return nil, err
	}
	image := func(values []any) (row map[string]any) {
		if values != nil {
			row = make(map[string]any, len(values))
		}
		for i, value := range values {
			parts, _ := value.(map[string]any)
			row[r.Fields[i].Name] = convert(r.Fields[i].Type, parts)
		}
		return row
	}
	e := &event{
		Op: [...]string{"insert", "update"}[r.Operation], Key: map[string]any{}, Before: image(r.Before), After: image(r.After),
		TimeMS: r.Seconds * 1000, Position: strconv.FormatInt(r.Seconds, 10) + ":" + strconv.FormatInt(offset, 10) + ":0",
	}
	e.Database, e.Table, _ = strings.Cut(*r.Object, ".")
	key, known := keysByTag[r.Tags["pk_uk_info"]]
	if !known {
		if err := json.Unmarshal([]byte(r.Tags["pk_uk_info"]), &key); err != nil {
			return nil, err
		}
		keysByTag[r.Tags["pk_uk_info"]] = key
	}
	for _, name := range key.Primary {
		e.Key[name] = e.After[name]
	}
	return e, nil
}

var keysByTag = map[string]struct{ Primary []string }{}

func convert(mysqlType int32, parts map[string]any) any {
	if parts == nil {
		return nil
	}
	part := func(name string) int {
		n, _ := parts[name].(int32)
		return int(n)
	}
	switch mysqlType {
	case 1, 3, 8:
		return json.Number(parts["value"].(string))
	case 7:
		return time.Unix(parts["timestamp"].(int64), int64(part("millis"))*1000).UTC().Format(time.RFC3339Nano)
	case 12:
		return time.Date(part("year"), time.Month(part("month")), part("day"), part("hour"), part("minute"), part("second"), part("millis")*1000, time.UTC).
			Format("2006-01-02T15:04:05.999999")
	case 245:
		return json.RawMessage(parts["value"].(string))
	case 253, 254:
		text := parts["value"].([]byte)
		if parts["charset"] == "gbk" {
			text, _ = simplifiedchinese.GBK.NewDecoder().Bytes(text)
		}
		return string(text)
	}
	return parts["value"]
}
