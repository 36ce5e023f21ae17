package canal_test

import (
	"bufio"
	"cmp"
	"encoding/json"
	"net"
	"os"
	"strconv"

	"google.golang.org/protobuf/proto"

	pb "github.com/sluice/sluice/internal/testkit/canalpb"
	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testcanal"
)

var peers = testbench.Peers{
	"protobuf": func(args []string) error {
		return printing(func(print func([]byte) error) error { return readWithProtobuf(args, print) })
	},
	"go-mysql": func(args []string) error {
		return printing(func(print func([]byte) error) error {
			return testbench.ReadWithCanal(args, func(_ string, _, body []byte) error { return print(body) })
		})
	},
}

func printing(read func(print func(line []byte) error) error) error {
	out := bufio.NewWriterSize(os.Stdout, 256<<10)
	return cmp.Or(read(func(line []byte) error {
		_, _ = out.Write(line)
		return out.WriteByte('\n')
	}), out.Flush())
}

// readWithProtobuf is the usual Go client: generated messages and encoding/json.
// It leaves the values as canal's strings, which is less work than typing them.
func readWithProtobuf(args []string, print func([]byte) error) error {
	conn, err := net.Dial("tcp", args[0])
	if err != nil {
		return err
	}
	defer conn.Close()
	from := bufio.NewReader(conn)
	ask := func(kind pb.PacketType, request proto.Message) (*pb.Packet, error) {
		if err := testcanal.WritePacket(conn, kind, request); err != nil {
			return nil, err
		}
		return testcanal.ReadPacket(from)
	}
	const client = "1001"
	_, greetingErr := testcanal.ReadPacket(from)
	_, authErr := ask(pb.PacketType_CLIENT_AUTH, &pb.ClientAuth{})
	_, subErr := ask(pb.PacketType_SUB, &pb.Sub{Destination: testcanal.Destination, ClientId: client})
	left, err := strconv.Atoi(args[1])
	for err = cmp.Or(greetingErr, authErr, subErr, err); err == nil && left > 0; {
		var packet *pb.Packet
		packet, err = ask(pb.PacketType_GET, &pb.Get{Destination: testcanal.Destination, ClientId: client, FetchSize: 256, Timeout: -1, Unit: 2})
		if err != nil {
			break
		}
		var batch pb.Messages
		err = proto.Unmarshal(packet.Body, &batch)
		for _, raw := range batch.Entries {
			rows, entryErr := printEntry(raw, print)
			left, err = left-rows, cmp.Or(err, entryErr)
		}
		if err == nil && batch.BatchId > 0 {
			err = testcanal.WritePacket(conn, pb.PacketType_CLIENT_ACK, &pb.BatchRef{Destination: testcanal.Destination, ClientId: client, BatchId: batch.BatchId})
		}
	}
	return err
}

func printEntry(raw []byte, print func([]byte) error) (rows int, err error) {
	var entry pb.Entry
	var change pb.RowChange
	if err := proto.Unmarshal(raw, &entry); err != nil || entry.EntryType != pb.EntryType_ROWDATA {
		return 0, err
	}
	if err := proto.Unmarshal(entry.StoreValue, &change); err != nil {
		return 0, err
	}
	image := func(columns []*pb.Column) map[string]*string {
		if columns == nil {
			return nil
		}
		values := make(map[string]*string, len(columns))
		for _, c := range columns {
			if c.IsNull {
				values[c.Name] = nil
			} else {
				values[c.Name] = &c.Value
			}
		}
		return values
	}
	for _, r := range change.Rows {
		body, err := json.Marshal(struct {
			Op       string             `json:"op"`
			Database string             `json:"database"`
			Table    string             `json:"table"`
			Before   map[string]*string `json:"before"`
			After    map[string]*string `json:"after"`
			TimeMS   int64              `json:"ts_ms"`
		}{change.EventType.String(), entry.Header.SchemaName, entry.Header.TableName, image(r.Before), image(r.After), entry.Header.ExecuteTime})
		err = cmp.Or(err, print(body))
		if err != nil {
			return 0, err
		}
	}
	return len(change.Rows), nil
}
