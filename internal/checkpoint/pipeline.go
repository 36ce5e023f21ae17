package checkpoint

import (
	"os"
	"slices"
	"strings"
)

// Owner is the entry that says which pipeline a checkpoint belongs to. One that has
// no such entry belongs to the first pipeline that opens it.
const Owner = "pipeline"

// Pipeline is what tells one pipeline from another. It holds no secret.
type Pipeline struct {
	// File is the config's absolute path, or empty. Relative is its path from the
	// checkpoint's directory, which holds when the two are moved together.
	File     string `json:"file,omitempty"`
	Relative string `json:"relative,omitempty"`
	Host     string `json:"host,omitempty"`
	Stream   string `json:"stream,omitempty"`
	Work
}

// Work is what a pipeline does. It is empty where only the config's name is known.
type Work struct {
	// Digest covers the whole stream, and Source the input's addresses.
	Digest string  `json:"digest,omitempty"`
	Source string  `json:"source,omitempty"`
	Tables []Names `json:"tables,omitempty"`
	Sinks  []Sink  `json:"sinks,omitempty"`
}

// Names is one name, or all that begin with Prefix.
type Names struct {
	Prefix  string `json:"prefix"`
	IsExact bool   `json:"exact,omitempty"`
}

// Overlaps reports whether a name can be among both.
func (n Names) Overlaps(other Names) bool {
	covers := func(a, b Names) bool { return !a.IsExact && strings.HasPrefix(b.Prefix, a.Prefix) }
	return n.Prefix == other.Prefix || covers(n, other) || covers(other, n)
}

// Sink is a component that a pipeline writes with.
type Sink struct {
	Component string `json:"component"`
	// Names are its topics, indexes or keys, and Address a digest of its server or file.
	Names   Names  `json:"names"`
	Address string `json:"address"`
}

func anyPair[T any](first, second []T, match func(a, b T) bool) bool {
	return slices.ContainsFunc(first, func(a T) bool {
		return slices.ContainsFunc(second, func(b T) bool { return match(a, b) })
	})
}

// resembles reports whether the two could be one pipeline, before and after an edit:
// they have a table and a sink in common, though the sink may have moved.
func (w Work) resembles(other Work) bool { return w.shares(other, true) }

// continues is resembles, with the sink at the same address.
func (w Work) continues(other Work) bool { return w.shares(other, false) }

func (w Work) shares(other Work, mayHaveMoved bool) bool {
	isSameSink := func(a, b Sink) bool {
		return a.Component == b.Component && a.Names.Overlaps(b.Names) && (mayHaveMoved || a.Address == b.Address)
	}
	return anyPair(w.Tables, other.Tables, Names.Overlaps) &&
		(len(w.Sinks)+len(other.Sinks) == 0 || anyPair(w.Sinks, other.Sinks, isSameSink))
}

// hasSameConfig reports whether the two were read from one file or stream, whatever it held.
// A path proves that only on one machine: every container has its /etc/sluice/config.yaml.
func (p Pipeline) hasSameConfig(other Pipeline) bool {
	if p.File == "" || other.File == "" {
		return p.Stream != "" && p.Stream == other.Stream
	}
	mine, myErr := os.Stat(p.File)
	theirs, theirErr := os.Stat(other.File)
	isSameFile := p.File == other.File || myErr == nil && theirErr == nil && os.SameFile(mine, theirs)
	return p.Host == other.Host && (isSameFile || p.Relative != "" && p.Relative == other.Relative)
}

// standsBeside reports whether p's config is still there, as another file than other's.
func (p Pipeline) standsBeside(other Pipeline) bool {
	_, err := os.Stat(p.File)
	return err == nil && p.Host == other.Host && other.File != "" && !p.hasSameConfig(other)
}

func (p Pipeline) String() string {
	name := "a config that is not a file"
	if p.File != "" {
		name = p.File + " on " + p.Host
	} else if p.Stream != "" {
		name = "the stream " + p.Stream
	}
	var sinks []string
	for _, sink := range p.Sinks {
		sinks = append(sinks, sink.Component)
	}
	if len(sinks) > 0 {
		name += ", which writes with " + strings.Join(slices.Compact(sinks), " and ")
	}
	return name
}
