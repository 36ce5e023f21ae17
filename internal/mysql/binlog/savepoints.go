package binlog

import (
	"crypto/sha256"
	"encoding/binary"
	"strings"
)

const savepointSize = sha256.Size + 4

// savepoints are those of one transaction, oldest first, each as the hash of its
// name and its ordinal. Their number has no limit: an ORM makes up a name for
// each, and the binlog does not tell when one is released.
type savepoints struct{ stack Spool }

func (s *savepoints) set(quotedName []byte, ordinal uint32) error {
	name := hashSavepoint(quotedName)
	_, err := s.stack.Write(binary.LittleEndian.AppendUint32(name[:], ordinal))
	return err
}

// rollBackTo forgets the savepoints after the named one, as the server does, and
// returns its ordinal. That is 0 for one set before anything was logged.
func (s *savepoints) rollBackTo(quotedName []byte) (uint32, error) {
	name := hashSavepoint(quotedName)
	var last [savepointSize]byte
	for s.stack.Size() > 0 {
		before := s.stack.Size() - savepointSize
		if err := s.stack.Fill(last[:], before); err != nil {
			return 0, err
		}
		if [sha256.Size]byte(last[:]) == name {
			return binary.LittleEndian.Uint32(last[sha256.Size:]), nil
		}
		s.stack.truncate(before)
	}
	return 0, nil
}

// hashSavepoint undoes the quoting, which varies with the session's settings.
func hashSavepoint(quoted []byte) [sha256.Size]byte {
	name := strings.ToLower(string(quoted))
	if len(name) >= 2 && (name[0] == '`' || name[0] == '"') {
		name = strings.ReplaceAll(name[1:len(name)-1], name[:1]+name[:1], name[:1])
	}
	return sha256.Sum256([]byte(name))
}
