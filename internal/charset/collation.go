package charset

import (
	_ "embed"
	"strconv"
	"strings"
	"sync"
)

// collationList has a line for each collation: its id, its name, the servers that have it
// (mysql, mariadb or both), and "default" if it is its charset's on all of those.
//
//go:embed collations.txt
var collationList string

type collationID struct {
	id      int
	mariadb bool
}

type collationIndex struct {
	byID              map[collationID]string
	byName, byCharset map[string]string
}

var collations = sync.OnceValue(func() collationIndex {
	index := collationIndex{byID: map[collationID]string{}, byName: map[string]string{}, byCharset: map[string]string{}}
	for line := range strings.Lines(collationList) {
		fields := strings.Fields(line)
		id, _ := strconv.Atoi(fields[0]) // the list is generated
		name, servers := fields[1], fields[2]
		index.byName[name] = name
		if servers != "mariadb" {
			index.byID[collationID{id, false}] = name
		}
		if servers != "mysql" {
			index.byID[collationID{id, true}] = name
		}
		if len(fields) > 3 {
			charset, _, _ := strings.Cut(name, "_")
			index.byCharset[charset] = name
		}
	}
	return index
})

// CollationName is empty for an id that is newer than this release.
func CollationName(id int, mariadb bool) string { return collations().byID[collationID{id, mariadb}] }

// KnownCollation returns the one shared copy of a name, or "" if no server is known to have it.
func KnownCollation(name string) string { return collations().byName[name] }

// DefaultCollation is a charset's default unless a setting says otherwise. It is
// empty for utf8mb4, on which servers differ.
func DefaultCollation(charset string) string { return collations().byCharset[charset] }
