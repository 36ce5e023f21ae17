package canalserver

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/standby"
)

// greetingLimit is ample for a handshake, and refuses at once the first bytes
// of another protocol.
const greetingLimit = 64 << 10

// connection is an authenticated link to one server.
type connection struct {
	address string
	socket  *net.TCPConn
	packets packetReader
	// timeout bounds one request or answer.
	timeout time.Duration
	// hasSeeds is set if the server is of a release that can check a password.
	hasSeeds bool
	// lease is nil without hot standby.
	lease *standby.Lease
}

func dial(ctx context.Context, address string, s *settings) (*connection, error) {
	socket, err := (&net.Dialer{Timeout: s.networkTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &connection{
		address: address, socket: socket.(*net.TCPConn), timeout: s.networkTimeout + s.timeout,
		packets: packetReader{from: bufio.NewReader(socket), limit: greetingLimit},
	}
	if err := c.authenticate(ctx, s); err != nil {
		_ = socket.Close()
		return nil, err
	}
	c.packets.limit = s.maxPacketBytes
	return c, nil
}

func (c *connection) authenticate(ctx context.Context, s *settings) error {
	var seeds []byte
	handshake, err := c.receive(ctx, packetHandshake)
	if err == nil {
		seeds, err = parseSeeds(handshake)
	}
	if err != nil {
		return failure.Retryf("no greeting from a canal server: %w", err).
			WithFix("check that the port is canal.port (11111 by default) and that canal.serverMode is tcp")
	}
	c.hasSeeds = len(seeds) > 0
	return c.request(ctx, authFrame(s.user, s.password, seeds))
}

// request sends a frame that the server answers with an Ack.
func (c *connection) request(ctx context.Context, frame []byte) error {
	if err := c.send(frame); err != nil {
		return err
	}
	_, err := c.receive(ctx, packetAck)
	return err
}

// send refuses once another process may be leading: canal has no fence, and a
// late fetch or rollback would take batches from the new reader.
func (c *connection) send(frames []byte) error {
	if err := c.lease.Err(); err != nil {
		return err
	}
	_ = c.socket.SetWriteDeadline(time.Now().Add(c.timeout))
	_, err := c.socket.Write(frames)
	return err
}

// receive ends with ctx, and then leaves the socket open for the last acks.
func (c *connection) receive(ctx context.Context, kind uint64) ([]byte, error) {
	_ = c.socket.SetReadDeadline(time.Now().Add(c.timeout))
	defer context.AfterFunc(ctx, func() { _ = c.socket.SetReadDeadline(time.Now()) })()
	body, err := c.packets.read(kind)
	if refused, ok := errors.AsType[*refusal](err); ok {
		return nil, explain(refused)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("the server closed the connection: %w", err)
	}
	return body, err
}

func explain(r *refusal) error {
	switch {
	case strings.Contains(r.text, "seed is null"):
		return failure.Retryf("%w: the login overtook the server's own handshake", r)
	case strings.Contains(r.text, "auth failed"):
		return failure.Stopf("%w", r).
			WithFix("set %s to the server's canal.user, and %s to the password whose hash is its canal.passwd", fieldUser, fieldPassword)
	case strings.Contains(r.text, "should start first"):
		return failure.Retryf("%w: the destination does not run there", r).
			WithFix("check %s against the server's canal.destinations, and list every server of a cluster in %s", fieldDestination, fieldAddresses)
	case strings.Contains(r.text, "is not exist"), strings.Contains(r.text, "is not the firstly"):
		return failure.Retryf("%w: the destination was restarted, or has another reader", r)
	case strings.Contains(r.text, "no match ack position"):
		return failure.Stopf("another client reads the destination: %w", r).WithFix(fixSecondReader)
	}
	return r
}

// closeAfter sends last frames. It reads to the end, because closing a socket
// with unread data resets it, and the server might then never see them.
func (c *connection) closeAfter(frames []byte) error {
	const patience = 2 * time.Second
	defer c.socket.Close()
	if len(frames) == 0 {
		return nil
	}
	if err := errors.Join(c.send(frames), c.socket.CloseWrite()); err != nil {
		return err
	}
	_ = c.socket.SetReadDeadline(time.Now().Add(patience))
	_, err := io.Copy(io.Discard, c.socket)
	return err
}
