package checkpoint

import (
	"context"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/failure"
)

// Claim is a pipeline that is about to run.
type Claim struct {
	Work
	// StoresPosition is false for an input that only takes a lease.
	StoresPosition bool
	// SkipsHistory is set if a first start passes over what the source holds already.
	SkipsHistory bool
	// Kept is nil unless an output keeps the position.
	Kept *Kept
}

// Introduce makes Open and Check refuse a checkpoint that is another pipeline's, and
// a first start of a pipeline whose checkpoint is elsewhere or lost.
func (c Config) Introduce(claim Claim) { c.shared.claim.Store(&claim) }

// self is the pipeline of this config, with its checkpoint in dir.
func (c Config) self(dir string) Pipeline {
	self := Pipeline{File: engine.ConfigFile(c.res), Stream: engine.StreamName(c.res)}
	self.Host, _ = os.Hostname()
	if claim := c.shared.claim.Load(); claim != nil {
		self.Work = claim.Work
	}
	if dir, err := filepath.Abs(dir); err == nil && c.Cache == "" && self.File != "" {
		self.Relative, _ = filepath.Rel(dir, self.File)
	}
	return self
}

// loadOwner takes a damaged entry for none, as it can be made again.
func (c Config) loadOwner(ctx context.Context, store Store) (*Pipeline, error) {
	owner, err := Load[Pipeline](ctx, store, Owner, c.input)
	if failure.ClassOf(err) == failure.Stop {
		return nil, nil
	}
	return owner, err
}

// dir is Path, unless that is the default and another config in use has it. This one
// then has a folder of its own, named after its file too.
func (c Config) dir(ctx context.Context) (string, error) {
	self, shared := c.self(c.Path), ViewDir(c.Path)
	if c.PathGiven || self.File == "" {
		return c.Path, nil
	}
	name := filepath.Base(self.File)
	own := c.Path + "." + strings.TrimSuffix(name, filepath.Ext(name))
	if hasPosition(own) {
		return own, nil
	}
	if !hasPosition(c.Path) {
		return c.Path, nil
	}
	owner, err := c.loadOwner(ctx, shared)
	switch {
	case owner == nil || !owner.standsBeside(self) || self.Digest != "" && self.Digest == owner.Digest:
		return c.Path, err
	case self.continues(owner.Work):
		return "", c.takenBy(shared, *owner) // it may be a new copy of that config
	}
	return own, nil
}

func hasPosition(dir string) bool {
	_, err := os.Stat(ViewDir(dir).Describe(Position))
	return err == nil
}

func (c Config) takenBy(store Store, owner Pipeline) error {
	field := fieldPath
	if c.Cache != "" {
		field = fieldKey
	}
	return failure.Stopf("the checkpoint in %s belongs to another pipeline: %v", store.Describe(Position), owner).
		WithFix("give this one its own %s.%s, and it begins at its start_from. If it replaces that pipeline, "+
			"run `connect checkpoint adopt CONFIG`, and it goes on from there", FieldName, field)
}

// mayInherit reports whether self is the pipeline that stored a checkpoint. More may
// have changed if the user has named the checkpoint.
func (c Config) mayInherit(owner, self Pipeline) bool {
	switch {
	case owner.Digest == "" || self.Digest == "" || owner.Digest == self.Digest || owner.hasSameConfig(self):
		return true
	case c.Cache == "" && c.PathGiven || c.Cache != "" && c.KeyGiven:
		return self.resembles(owner.Work) || owner.File+owner.Stream+self.File+self.Stream == ""
	case c.Cache != "" && filepath.Base(owner.File) == filepath.Base(self.File):
		return self.resembles(owner.Work) // each standby may have a sink beside it
	}
	return self.continues(owner.Work)
}

// vet changes nothing. It returns the owner on record, and this pipeline.
func (c Config) vet(ctx context.Context, store Store) (owner *Pipeline, self Pipeline, err error) {
	claim := c.shared.claim.Load()
	self = c.self(filepath.Dir(store.Describe(Position)))
	owner, err = c.loadOwner(ctx, store)
	if err != nil || claim == nil {
		return owner, self, err
	}
	if claim.StoresPosition {
		if position, err := store.Get(ctx, Position); err != nil {
			return owner, self, err
		} else if position == nil {
			if kept, err := claim.Kept.Prefer(ctx, store); err != nil || IsInSink(kept) {
				return nil, self, err
			}
			return nil, self, c.checkFirstStart(store, self, claim.SkipsHistory)
		}
	}
	if owner != nil && !c.mayInherit(*owner, self) {
		err = c.takenBy(store, *owner)
	}
	return owner, self, err
}

// take records this pipeline as the owner of a store that it has locked or leased.
func (c Config) take(ctx context.Context, store Store) error {
	owner, self, err := c.vet(ctx, store)
	if err != nil || owner != nil && (self.Digest == "" || reflect.DeepEqual(*owner, self)) {
		return err
	}
	if owner != nil && owner.Digest != "" && !self.resembles(owner.Work) {
		c.res.Logger().Warnf("The config has other tables or sinks than when its position was stored. They get only later changes, unless `connect snapshot` loads them")
	}
	return Save(ctx, store, Owner, c.input, self)
}

// Adopt gives this config the checkpoint that it would otherwise be refused.
func (c Config) Adopt(ctx context.Context) (store string, err error) {
	c.PathGiven = true // and not a folder of its own
	opened, err := c.open(ctx)
	if err != nil {
		return "", err
	}
	defer opened.Close()
	return opened.Describe(Position), Save(ctx, opened, Owner, c.input, c.self(c.Path))
}

// Watch is for a standby. It reports whether the leader has stored what a takeover
// needs, and fails if the leader is another pipeline.
func (c Config) Watch(ctx context.Context) (isStored bool, err error) {
	store, err := c.View(ctx)
	if err != nil {
		return false, err
	}
	if claim := c.shared.claim.Load(); claim.StoresPosition {
		if position, err := store.Get(ctx, Position); position == nil {
			return false, err
		}
	}
	_, _, err = c.vet(ctx, store)
	return err == nil, err
}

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
