package checkpoint

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/adrg/xdg"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/failure"
)

// An empty checkpoint looks like a first start. So a pipeline leaves a trail outside
// it, by which a start in another directory, or after a loss, can tell the difference.

// trace says that a pipeline has stored a position.
type trace struct {
	Work
	// Path is as the config has it, and Dir absolute. Dir is empty for a cache.
	Path  string `json:"path"`
	Dir   string `json:"dir,omitempty"`
	Entry string `json:"entry"`
}

// Digest is a short name for a text, from which the text cannot be read.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// trails are the folders with a config's traces.
func (c Config) trails(self Pipeline) []*Dir {
	nameBy := func(file string) string { return Digest(file, self.Stream, c.input, c.res.Label()) }
	if c.Cache != "" || filepath.IsAbs(c.Path) {
		return trailFolders(nameBy(self.File), "", "")
	}
	return trailFolders(nameBy(self.File), self.File, nameBy(filepath.Base(self.File)))
}

func (c Config) traceOf(store Store, self Pipeline) trace {
	t := trace{Work: self.Work, Path: c.Path, Entry: store.Describe(Position)}
	if dir, ok := store.(*Dir); ok {
		t.Dir, _ = filepath.Abs(dir.path)
		t.Entry = ViewDir(t.Dir).Describe(Position)
	}
	return t
}

// LeaveTrail is called once a position is stored. One folder that takes it is enough.
func (c Config) LeaveTrail(ctx context.Context) error {
	store, err := c.View(ctx)
	if err != nil {
		return err
	}
	self := c.self(c.Path)
	here := c.traceOf(store, self)
	return Note[trace]{c.input, Digest(here.Entry), c.trails(self)}.Write(here)
}

// traces are those of earlier runs from the same source to the same sink. One config
// can serve several pipelines, through its variables.
func (c Config) traces(self Pipeline) (traces []trace) {
	for _, trail := range c.trails(self) {
		files, _ := os.ReadDir(trail.path)
		for _, file := range files {
			t, _ := Load[trace](context.Background(), trail, strings.TrimSuffix(file.Name(), ".json"), c.input)
			if t != nil && t.Source == self.Source && t.continues(self.Work) {
				traces = append(traces, *t)
			}
		}
	}
	return traces
}

// checkFirstStart is for a store that has no position.
func (c Config) checkFirstStart(store Store, self Pipeline, skipsHistory bool) error {
	here := c.traceOf(store, self)
	for _, earlier := range append(c.traces(self), c.besideConfig(self)...) {
		switch {
		case earlier.Entry == here.Entry && skipsHistory:
			return failure.Stopf("this pipeline has run before, and its checkpoint in %s is gone, so starting at the latest position would skip changes", here.Entry).
				WithFix("restore it, or run `connect checkpoint set CONFIG TIME` with a time before the last delivered change, or with latest to skip them")
		case earlier.Path == here.Path && here.Dir != "" && earlier.Dir != "" && hasPosition(earlier.Dir):
			return failure.Stopf("this pipeline has its checkpoint in %s, and was now started where it would have a new one, in %s", earlier.Dir, here.Dir).
				WithFix("start it from the same directory as before, or set %s.%s: %s", FieldName, fieldPath, earlier.Dir)
		}
	}
	return nil
}

// besideConfig finds a checkpoint that left no trail, where it most often is.
func (c Config) besideConfig(self Pipeline) []trace {
	if self.File == "" || c.Cache != "" || filepath.IsAbs(c.Path) {
		return nil
	}
	dir := ViewDir(filepath.Join(filepath.Dir(self.File), c.Path))
	if owner, _ := c.loadOwner(context.Background(), dir); owner != nil && owner.Digest != "" || !hasPosition(dir.path) {
		return nil
	}
	return []trace{c.traceOf(dir, self)}
}

// Note is one entry of a trail, with a copy in each of up to two folders. Every
// directory can find the user's, and every user the one beside the config.
type Note[T any] struct {
	input, entry string
	folders      []*Dir
}

// NewNote is the trail of a position that a server keeps, and may forget. It is named
// after the position, so every config that shares the position finds it.
func NewNote[T any](res *service.Resources, input string, name ...string) Note[T] {
	folder := Digest(append([]string{input}, name...)...)
	return Note[T]{input, "note", trailFolders(folder, engine.ConfigFile(res), folder)}
}

// trailFolders has no folder beside the config if configFile is empty.
func trailFolders(ofUser, configFile, besideConfig string) []*Dir {
	folders := []*Dir{ViewDir(filepath.Join(xdg.StateHome, "sluice", "trails", ofUser))}
	if configFile != "" {
		folders = append(folders, ViewDir(filepath.Join(filepath.Dir(configFile), defaultRoot, ".trails", besideConfig)))
	}
	return folders
}

// Read returns the first copy that is whole, or the zero value.
func (n Note[T]) Read() (state T) {
	for _, folder := range n.folders {
		if stored, _ := Load[T](context.Background(), folder, n.entry, n.input); stored != nil {
			return *stored
		}
	}
	return state
}

// Write succeeds if one folder takes the note.
func (n Note[T]) Write(state T) error {
	var failures []error
	for _, folder := range n.folders {
		if err := Save(context.Background(), folder, n.entry, n.input, state); err != nil {
			failures = append(failures, errors.Unwrap(err))
		}
	}
	if len(failures) < len(n.folders) {
		return nil
	}
	return failures[0]
}
