// Package testcanal is a stand-in for a canal server. It enforces canal's rules
// for authentication, subscription, filters, ack order and rollback, as the source
// of a given release has them.
package testcanal

import (
	"crypto/sha1"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	pb "github.com/sluice/sluice/internal/testkit/canalpb"
)

// Destination is the one that a Server runs.
const Destination = "example"

// Seeds are sent in every handshake, from 1.1.4.
var Seeds = []byte{1, 2, 3, 4, 5, 6, 7, 8}

// Server listens on a loopback port.
type Server struct {
	Addr string
	*Store

	// These are guarded by the server's own lock, since servers can share a Store.
	mu             sync.Mutex
	user, password string
	standby        bool
	seedless       int
	accepted       int
	connections    map[net.Conn]bool
}

// Start starts a server of the newest release, with an empty Store.
func Start(tb testing.TB) *Server { return Newest.Start(tb) }

// Start starts a server with an empty Store.
func (v Version) Start(tb testing.TB) *Server { return v.NewStore().Serve(tb) }

// Serve starts a server on the store. Several make a cluster.
func (st *Store) Serve(tb testing.TB) *Server {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	s := &Server{Addr: listener.Addr().String(), Store: st, connections: map[net.Conn]bool{}}
	tb.Cleanup(func() {
		_ = listener.Close()
		s.Cut()
	})
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.locked(func() { s.connections[conn], s.accepted = true, s.accepted+1 })
			go s.serve(conn)
		}
	}()
	return s
}

func (s *Server) locked(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	work()
}

// RequireLogin turns authentication on, from 1.1.4.
func (s *Server) RequireLogin(user, password string) {
	s.locked(func() { s.user, s.password = user, password })
}

// LoseSeeds makes the next logins overtake the server's own note of its handshake.
func (s *Server) LoseSeeds(logins int) { s.locked(func() { s.seedless = logins }) }

// SetStandby makes the server answer that the destination does not run on it.
func (s *Server) SetStandby(standby bool) { s.locked(func() { s.standby = standby }) }

// Connections counts those accepted so far.
func (s *Server) Connections() (count int) {
	s.locked(func() { count = s.accepted })
	return count
}

// Cut drops every connection. As in canal, that rolls nothing back.
func (s *Server) Cut() {
	s.locked(func() {
		for conn := range s.connections {
			_ = conn.Close()
		}
		clear(s.connections)
	})
}

// WritePacket sends one frame.
func WritePacket(to io.Writer, kind pb.PacketType, body proto.Message) error {
	packet := marshal(&pb.Packet{Type: kind, Body: marshal(body)})
	frame := net.Buffers{binary.BigEndian.AppendUint32(nil, uint32(len(packet))), packet}
	_, err := frame.WriteTo(to)
	return err
}

// ReadPacket reads one frame.
func ReadPacket(from io.Reader) (*pb.Packet, error) {
	var size uint32
	if err := binary.Read(from, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(from, data); err != nil {
		return nil, err
	}
	packet := &pb.Packet{}
	return packet, proto.Unmarshal(data, packet)
}

func (s *Server) serve(conn net.Conn) {
	defer conn.Close()
	handshake := &pb.Handshake{}
	if s.version >= V1_1_4 {
		handshake.Seeds = Seeds
	}
	err := WritePacket(conn, pb.PacketType_HANDSHAKE, handshake)
	for loggedIn := false; err == nil; {
		var packet *pb.Packet
		packet, err = ReadPacket(conn)
		if err != nil {
			return
		}
		var refusal error
		if loggedIn {
			refusal, err = s.answer(conn, packet)
		} else {
			refusal = s.login(packet)
		}
		if !loggedIn && refusal == nil {
			loggedIn, err = true, WritePacket(conn, pb.PacketType_ACK, &pb.Ack{})
		}
		if refusal != nil {
			err = s.refuse(conn, packet, refusal)
		}
	}
}

// refuse fails if the connection is to be closed.
func (s *Server) refuse(conn net.Conn, request *pb.Packet, refusal error) error {
	var ref pb.BatchRef
	if proto.Unmarshal(request.Body, &ref) != nil || ref.BatchId != math.MaxInt64 {
		s.noteRefusal(refusal)
	}
	text := refusal.Error()
	if request.Type != pb.PacketType_CLIENT_AUTH {
		text = "something goes wrong with channel:[id: 0x1], exception=com.alibaba.otter.canal.server.exception.CanalServerException: " + text
	}
	err := WritePacket(conn, pb.PacketType_ACK, &pb.Ack{ErrorCode: 400, ErrorMessage: text})
	if s.version < V1_1_0 {
		return refusal
	}
	return err
}

// login checks the proof as canal does, from the password's double hash alone.
func (s *Server) login(packet *pb.Packet) error {
	var auth pb.ClientAuth
	var user, password string
	var seedless bool
	s.locked(func() { user, password, seedless, s.seedless = s.user, s.password, s.seedless > 0, s.seedless-1 })
	if packet.Type != pb.PacketType_CLIENT_AUTH || proto.Unmarshal(packet.Body, &auth) != nil {
		return fmt.Errorf("expected ClientAuth, not %v", packet.Type)
	}
	switch {
	case s.version >= V1_1_4 && seedless:
		return errors.New("auth failed for seed is null")
	case s.version < V1_1_4 || password == "":
		return nil
	}
	once := sha1.Sum([]byte(password))
	stored := sha1.Sum(once[:])
	mask := sha1.Sum(append(append([]byte{}, Seeds...), stored[:]...))
	proof, _ := hex.DecodeString(string(auth.Password))
	for i := range min(len(proof), len(mask)) {
		proof[i] ^= mask[i]
	}
	if auth.Username != user || sha1.Sum(proof) != stored {
		return fmt.Errorf("auth failed for user:%s", auth.Username)
	}
	return nil
}

func (s *Server) answer(conn net.Conn, packet *pb.Packet) (refusal, err error) {
	var ref pb.BatchRef // every request starts with its first two fields
	var standby bool
	s.locked(func() { standby = s.standby })
	refusal = proto.Unmarshal(packet.Body, &ref)
	if refusal != nil {
		return refusal, nil
	}
	if standby || ref.Destination != Destination {
		return fmt.Errorf("destination:%s should start first", ref.Destination), nil
	}
	switch packet.Type {
	case pb.PacketType_SUB:
		var sub pb.Sub
		refusal = proto.Unmarshal(packet.Body, &sub)
		if refusal == nil {
			refusal = s.Subscribe(sub.ClientId, sub.Filter)
		}
		if refusal == nil {
			err = WritePacket(conn, pb.PacketType_ACK, &pb.Ack{})
		}
	case pb.PacketType_GET:
		var get pb.Get
		var batch *pb.Messages
		refusal = proto.Unmarshal(packet.Body, &get)
		if refusal == nil {
			batch, refusal = s.get(&get)
		}
		if refusal == nil {
			err = WritePacket(conn, pb.PacketType_MESSAGES, batch)
		}
	case pb.PacketType_CLIENT_ACK:
		refusal = s.ack(ref.ClientId, ref.BatchId)
	case pb.PacketType_CLIENT_ROLLBACK:
		refusal = s.rollback(ref.ClientId, ref.BatchId)
	default: // UNSUB too, which would delete the cursor
		refusal = fmt.Errorf("packet type=%v is NOT supported", packet.Type)
	}
	return refusal, err
}
