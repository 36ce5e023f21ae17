package testserver

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
)

// Disguise returns the address of a proxy through which a MySQL shows further
// or other global variables, as a provider's server does. It takes no TLS.
func (m *MySQL) Disguise(tb testing.TB, variables map[string]string) string {
	tb.Helper()
	var names, rows []string
	for name, value := range variables {
		names, rows = append(names, name), append(rows, fmt.Sprintf("SELECT '%s', '%s'", name, value))
	}
	disguised := fmt.Sprintf("SELECT * FROM (SELECT * FROM performance_schema.global_variables WHERE VARIABLE_NAME NOT IN ('%s') UNION ALL %s) v",
		strings.Join(names, "', '"), strings.Join(rows, " UNION ALL "))
	return relayEach(tb, m.Addr, func(client, server net.Conn) {
		go (&link{}).pump(client, server)
		go func() {
			defer server.Close()
			for replaceInPacket(server, client, "SHOW GLOBAL VARIABLES", disguised) == nil {
				continue
			}
		}()
	})
}

func replaceInPacket(to io.Writer, from io.Reader, old, replacement string) error {
	var header [4]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return err
	}
	body := make([]byte, int(header[0])|int(header[1])<<8|int(header[2])<<16)
	if _, err := io.ReadFull(from, body); err != nil {
		return err
	}
	body = bytes.Replace(body, []byte(old), []byte(replacement), 1)
	_, err := to.Write(append([]byte{byte(len(body)), byte(len(body) >> 8), byte(len(body) >> 16), header[3]}, body...))
	return err
}
