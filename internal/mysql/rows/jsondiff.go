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
	key      []byte
	opened   bool
	children []*node
}

func (n *node) expand() error {
	if n.opened {
		return nil
	}
	c, err := n.open()
	for i := 0; err == nil && i < c.count; i++ {
		child := &node{jsonValue: c.value(i)}
		if n.isObject() {
			child.key, err = c.key(i)
		}
		n.children = append(n.children, child)
	}
	n.opened = true
	return err
}

func (w *jsonWriter) writeNode(n *node, depth int) (err error) {
	if !n.opened || depth > maxJSONDepth {
		return w.write(n.jsonValue, depth)
	}
	w.begin(n.jsonValue)
	for i := 0; err == nil && i < len(n.children); i++ {
		err = w.member(n.jsonValue, i, n.children[i].key)
		if err == nil {
			err = w.writeNode(n.children[i], depth+1)
		}
	}
	w.end(n.jsonValue)
	return err
}

// appendPatchedJSON writes a stored document as it is after all of its diffs.
func appendPatchedJSON(dst, document, diffs []byte) ([]byte, error) {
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
	w := newJSONWriter(dst, len(document)+len(diffs))
	err := w.writeNode(root, 0)
	return w.text, err
}

// pathLeg is .name, ."name", [3], [last] or [last-3], as the server prints them.
var pathLeg = regexp.MustCompile(`^(?:\.("(?:[^"\\]|\\.)*")|\.([^.\[]+)|\[(last-?)?(\d*)\])`)

var errNoTarget = errors.New("its path leads nowhere")

func (n *node) patch(operation uint64, path []byte, value jsonValue) error {
	path, rooted := bytes.CutPrefix(path, []byte("$"))
	var parent *node
	var last spot
	for ; rooted && len(path) > 0; path = path[len(last.leg):] {
		if n == nil {
			return errNoTarget
		}
		next, err := n.locate(path)
		if err != nil {
			return err
		}
		if next.isSelf {
			last.leg = next.leg
			continue
		}
		parent, last, n = n, next, nil
		if last.found {
			n = parent.children[last.index]
		}
	}
	switch {
	case !rooted:
		return errNoTarget
	case operation == diffInsert && parent != nil && (parent.isArray() || n == nil):
		parent.children = slices.Insert(parent.children, last.index, &node{jsonValue: value, key: last.key})
	case operation == diffRemove && parent != nil && n != nil:
		parent.children = slices.Delete(parent.children, last.index, last.index+1)
	case operation == diffReplace && n != nil:
		*n = node{jsonValue: value, key: n.key}
	default:
		return errNoTarget
	}
	return nil
}

// spot is where one leg of a path leads among a node's children.
type spot struct {
	leg, key []byte
	// index is where the child is or, if not found, would go.
	index int
	found bool
	// isSelf is set for [0] of what is not an array, which MySQL reads as the value itself.
	isSelf bool
}

func (n *node) locate(path []byte) (s spot, err error) {
	match := pathLeg.FindSubmatch(path)
	if match == nil {
		return s, errNoTarget
	}
	s.leg = match[0]
	if path[0] == '[' {
		cell, _ := strconv.Atoi(string(match[4])) // none follows a bare "last"
		s.isSelf = !n.isArray() && cell == 0
		if s.isSelf {
			return s, nil
		}
		if !n.isArray() {
			return s, errNoTarget
		}
		err = n.expand()
		if match[3] != nil {
			cell = len(n.children) - 1 - cell
		}
		s.index, s.found = min(max(cell, 0), len(n.children)), cell >= 0 && cell < len(n.children)
		return s, err
	}

	s.key = match[2]
	if match[1] != nil {
		var name string
		err = json.Unmarshal(match[1], &name)
		s.key = []byte(name)
	}
	if err != nil || !n.isObject() {
		return s, errNoTarget
	}
	err = n.expand()
	// Stored keys are ordered by length first.
	s.index, s.found = slices.BinarySearchFunc(n.children, s.key, func(child *node, key []byte) int {
		return cmp.Or(cmp.Compare(len(child.key), len(key)), bytes.Compare(child.key, key))
	})
	return s, err
}
