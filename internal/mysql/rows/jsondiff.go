package rows

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/mysql/binlog"
)

// The operations of a partial JSON update.
const (
	diffReplace = iota
	diffInsert
	diffRemove
)

// node is a stored value that is taken apart only where a diff reaches into it.
type node struct {
	jsonValue
	key []byte
	// children is nil until then.
	children []*node
}

func (n *node) expand() error {
	if n.children != nil {
		return nil
	}
	c, err := n.open()
	n.children = []*node{}
	for i := 0; err == nil && i < c.count; i++ {
		n.children = append(n.children, &node{})
		err = c.read(i, n.children[i])
	}
	return err
}

// appendPatchedJSON writes a stored document as it is after all of its diffs.
func appendPatchedJSON(dst, document, diffs []byte) ([]byte, error) {
	if document == nil {
		return nil, errors.New("the binlog has a change to it, but not the document that was changed")
	}
	root := &node{jsonValue: storedJSON(document)}
	for c := (binlog.Cursor{Rest: diffs}); c.More(); {
		operation, path := c.Uint(1), c.Take(c.Packed())
		var value jsonValue
		if operation != diffRemove {
			value = storedJSON(c.Take(c.Packed()))
		}
		if c.Short || operation > diffRemove {
			return nil, errBadJSON
		}
		if err := root.patch(operation, path, value); err != nil {
			return nil, fmt.Errorf("a logged change to the JSON cannot be applied: %w", err)
		}
	}
	return appendJSON(dst, root, len(document)+len(diffs), false)
}

// pathLeg is .name, ."name", [3], [last] or [last-3], as the server prints them.
var pathLeg = regexp.MustCompile(`^(?:\.("(?:[^"\\]|\\.)*")|\.([^.\[]+)|\[(last-?)?(\d*)\])`)

var errNoTarget = errors.New("its path leads nowhere")

func (n *node) patch(operation uint64, path []byte, value jsonValue) error {
	path, rooted := bytes.CutPrefix(path, []byte("$"))
	var parent *node
	var index int // of n among parent's children, or where it would go if it is nil
	var key []byte
	for rooted && len(path) > 0 {
		leg := pathLeg.FindSubmatch(path)
		if leg == nil || n == nil {
			return errNoTarget
		}
		isCell := path[0] == '['
		path = path[len(leg[0]):]
		cell, _ := strconv.Atoi(string(leg[4])) // none follows a bare "last"
		if isCell && cell == 0 && !n.isArray() {
			continue // MySQL reads that as the value itself
		}
		var err error
		name := string(leg[2])
		if leg[1] != nil {
			err = json.Unmarshal(leg[1], &name)
		}
		if err != nil || isCell && !n.isArray() || !isCell && !n.isObject() {
			return errNoTarget
		}
		if err := n.expand(); err != nil {
			return err
		}
		parent, key = n, []byte(name)
		index, n = parent.child(key, cell, leg[3] != nil)
	}
	switch {
	case !rooted:
		return errNoTarget
	case operation == diffInsert && parent != nil && (parent.isArray() || n == nil):
		parent.children = slices.Insert(parent.children, index, &node{jsonValue: value, key: key})
	case operation == diffRemove && parent != nil && n != nil:
		parent.children = slices.Delete(parent.children, index, index+1)
	case operation == diffReplace && n != nil:
		*n = node{jsonValue: value, key: n.key}
	default:
		return errNoTarget
	}
	return nil
}

// child finds an object's key or an array's cell. For one that is not there, it returns where that would go, and nil.
func (n *node) child(key []byte, cell int, fromLast bool) (int, *node) {
	if fromLast {
		cell = len(n.children) - 1 - cell
	}
	found := cell >= 0 && cell < len(n.children)
	if n.isObject() {
		// Stored keys are ordered by length first.
		cell, found = slices.BinarySearchFunc(n.children, key, func(child *node, key []byte) int {
			return cmp.Or(cmp.Compare(len(child.key), len(key)), bytes.Compare(child.key, key))
		})
	}
	if !found {
		return min(max(cell, 0), len(n.children)), nil
	}
	return cell, n.children[cell]
}
