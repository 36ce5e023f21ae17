package charset

import "slices"

// collationRange says that the ids from first to last belong to one charset.
type collationRange struct {
	first, last int
	charset     string
}

// ByCollation names the charset of a collation id, which may be "binary".
func ByCollation(id int, mariadb bool) (name string, ok bool) {
	own := mysqlCollations
	if mariadb {
		own = mariadbCollations
	}
	for _, ranges := range [...][]collationRange{sharedCollations, own} {
		i, _ := slices.BinarySearchFunc(ranges, id, func(r collationRange, id int) int { return r.last - id })
		if i < len(ranges) && id >= ranges[i].first {
			return ranges[i].charset, true
		}
	}
	return "", false
}
