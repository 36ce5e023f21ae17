package gate

import (
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mapper"
	"github.com/sluice/sluice/internal/mapping"
	"github.com/sluice/sluice/internal/message"
)

// filePath is the path of a file output. It is worked out for as few messages as it can be.
type filePath struct {
	expression *mapper.Text
	// isBySubject is set if, at any one moment, changes with one change.Subject have one path.
	isBySubject, readsClock bool
}

var (
	subjectNames     = []string{change.MetaOp, change.MetaDatabase, change.MetaTable}
	clockFunctions   = []string{"now", "timestamp_unix", "timestamp_unix_milli", "timestamp_unix_micro", "timestamp_unix_nano"}
	subjectFunctions = []string{"meta", "metadata", "json", "env", "hostname"}
	// pathMethods give the same result for the same arguments.
	pathMethods = []string{
		"catch", "encode", "escape_topic", "format", "hash", "lowercase", "not_empty", "or", "re_replace_all", "replace_all",
		"slice", "string", "trim_prefix", "trim_suffix", "ts_format", "ts_strftime", "ts_tz", "uppercase",
	}
)

func newFilePath(expression *service.InterpolatedString, text string) filePath {
	p := filePath{expression: mapper.NewText(expression, text)}
	parts, err := mapping.Split(text)
	p.isBySubject = err == nil
	for _, part := range parts {
		if part.IsExpression {
			reads := mapping.Analyze(part.Text)
			p.isBySubject = p.isBySubject && readsOnlySubject(reads)
			p.readsClock = p.readsClock || !allIn(reads.Functions, subjectFunctions)
		}
	}
	return p
}

// IsBySubject reports whether an interpolated text is always the same for changes with one change.Subject.
func IsBySubject(text string) bool {
	p := newFilePath(nil, text)
	return p.isBySubject && !p.readsClock
}

func readsOnlySubject(reads mapping.Reads) bool {
	isOther := func(f mapping.Field) bool { return len(f.Path) != 1 || !allIn(f.Path, subjectNames) }
	return !reads.Opaque && !slices.ContainsFunc(reads.Fields, isOther) && allIn(reads.Metadata, subjectNames) &&
		allIn(reads.Functions, slices.Concat(subjectFunctions, clockFunctions)) && allIn(reads.Methods, pathMethods)
}

func allIn(names, known []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(known, name) })
}

// destination is neighbouring messages of a batch that go to one file.
type destination struct {
	path string
	runs []message.Run
}

// deal sorts a batch by path, and keeps its order.
func (p filePath) deal(runs []message.Run) (all []destination, err error) {
	if path, isStatic := p.expression.Static(); isStatic {
		return []destination{{path, runs}}, nil
	}
	known := map[change.Subject]string{}
	for _, run := range runs {
		for start := 0; start < run.Len(); {
			path, count, err := p.ofFirst(run.Slice(start, run.Len()), known)
			if err != nil {
				return nil, err
			}
			if len(all) == 0 || all[len(all)-1].path != path {
				all = append(all, destination{path: path})
			}
			last := &all[len(all)-1]
			last.runs, start = append(last.runs, run.Slice(start, start+count)), start+count
		}
	}
	return all, nil
}

// ofFirst returns the path of a run's first message, and how many from there on are known to share it.
func (p filePath) ofFirst(run message.Run, known map[change.Subject]string) (path string, count int, err error) {
	subject, hasSubject := run.Subject(0)
	path, isKnown := known[subject]
	if !isKnown || !hasSubject {
		path, err = p.of(run.Message(0))
	}
	if err != nil || !hasSubject || !p.isBySubject {
		return path, 1, err
	}
	if !p.readsClock {
		known[subject] = path
	} else if again, err := p.of(run.Message(0)); err != nil || again != path {
		return path, 1, err // the clock is read so finely that each message may have its own file
	}
	for count = 1; count < run.Len(); count++ {
		if next, _ := run.Subject(count); next != subject {
			break
		}
	}
	return path, count, nil
}

func (p filePath) of(msg *service.Message) (string, error) {
	path, err := p.expression.TryString(msg)
	if err != nil {
		return "", message.Blame(msg, failure.Rejectf("path: %w", err))
	}
	return path, nil
}
