package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/configtext"
	"github.com/sluice/sluice/internal/engine"
)

const (
	testSuffix = "_benthos_test"
	// lintSwitch, at the very start of a config, turns Benthos's linter off.
	lintSwitch = "# BENTHOS LINT DISABLE"
)

var (
	streamSections   = []string{"input", "buffer", "pipeline", "output"}
	resourceSections = []string{"rate_limit_resources", "cache_resources", "processor_resources", "input_resources", "output_resources"}
)

type fileRole int

const (
	resourceFile fileRole = iota
	streamFile
	// mainFile is the config of `run`, which has both a stream and resources.
	mainFile
)

// sectionsOf are those that such a file may have. A main file may have all.
var sectionsOf = map[fileRole][]string{
	resourceFile: append([]string{"tests"}, resourceSections...),
	streamFile:   append([]string{"tests"}, streamSections...),
}

// configFile is a file that a deployer's streams or resources come from.
type configFile struct {
	role         fileRole
	path, stream string
}

// listFiles names streams as Benthos does, since checkpoints go by those names.
func listFiles(command engine.Command) (files []configFile, err error) {
	paths, err := service.Globs(service.OSFS(), command.Resources...)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		files = append(files, configFile{role: resourceFile, path: filepath.Clean(path)})
	}
	if command.Name == "run" {
		return append(files, configFile{role: mainFile, path: command.Config}), nil
	}
	paths, err = service.Globs(service.OSFS(), command.Operands...)
	if err != nil {
		return nil, err
	}
	taken := map[string]string{}
	for _, path := range paths {
		found, err := streamFilesIn(filepath.Clean(path))
		if err != nil {
			return nil, err
		}
		for _, file := range found {
			if other, isTaken := taken[file.stream]; isTaken {
				return nil, fmt.Errorf("%s and %s are both the stream %q; fix: rename or remove one", other, file.path, file.stream)
			}
			if file.stream == "" {
				return nil, fmt.Errorf("%s gives its stream no name; fix: rename it", file.path)
			}
			taken[file.stream] = file.path
		}
		files = append(files, found...)
	}
	return files, nil
}

func streamFilesIn(operand string) (files []configFile, err error) {
	nameOf := func(relative string) string {
		return strings.ReplaceAll(strings.TrimSuffix(strings.TrimSuffix(relative, ".yaml"), ".yml"), "/", "_")
	}
	if info, err := os.Stat(operand); err != nil || !info.IsDir() {
		return []configFile{{streamFile, operand, nameOf(filepath.Base(operand))}}, nil //nolint:nilerr // reading it will tell
	}
	err = fs.WalkDir(os.DirFS(operand), ".", func(relative string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && isYAML(relative) && !strings.HasSuffix(nameOf(relative), testSuffix) {
			files = append(files, configFile{streamFile, filepath.Join(operand, relative), nameOf(relative)})
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", operand, err)
	}
	return files, nil
}

func isYAML(path string) bool { return filepath.Ext(path) == ".yaml" || filepath.Ext(path) == ".yml" }

// lint gives the faults that Benthos's linter finds.
func lint(parser *engine.Parser, doc configtext.Document, role fileRole) (faults []string) {
	if len(doc.Unset) > 0 {
		faults = append(faults, fmt.Sprintf("(1,1) required environment variables were not set: %v", doc.Unset))
	}
	lints, _ := parser.Schema(sectionsOf[role]...).NewStreamConfigLinter().LintYAML([]byte(doc.Text)) // it has been parsed before
	for _, lint := range lints {
		faults = append(faults, lint.Error())
	}
	return faults
}

// read applies --set to a main file, and refuses what the linter finds. Under
// --chilled it only logs that.
func (f configFile) read(command engine.Command, log *service.Logger, mayBeEmpty bool) (*stream, error) {
	doc, err := readDocument(command.LookUp, f.path)
	if err != nil {
		return nil, err
	}
	if !mayBeEmpty && len(doc.Root.Content) == 0 {
		return nil, fmt.Errorf("%s: %w", f.path, errEmptyConfig)
	}
	if f.role == mainFile {
		doc, err = override(command.Parser, doc, command.Overrides)
		if err != nil {
			return nil, err
		}
	}
	var faults []error
	for _, fault := range lint(command.Parser, doc, f.role) {
		if command.Chilled {
			log.With("lint", f.path+fault).Warn("Config lint error")
		} else {
			faults = append(faults, errors.New(f.path+fault))
		}
	}
	if len(faults) > 0 {
		return nil, fmt.Errorf("linter errors:\n%w", errors.Join(faults...))
	}
	conf, err := command.Parser.Parse(doc.Text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	return &stream{conf: conf, root: doc.Root, file: f.path}, nil
}

// load puts what a file holds into a deployment.
func (d *deployer) load(into *deployment, file configFile, mayBeEmpty bool) error {
	s, err := file.read(d.command, d.log, mayBeEmpty)
	if err != nil {
		return err
	}
	if file.role != resourceFile {
		into.streams[file.stream] = s
	}
	if file.role != streamFile {
		into.setResources(file.path, s.conf.Resources())
	}
	return nil
}

// setResources keeps those that are unchanged, with what they hold.
func (d deployment) setResources(file string, resources []engine.Resource) {
	previous := maps.Clone(d.resources)
	maps.DeleteFunc(d.resources, func(_ engine.ResourceID, r *resource) bool { return r.file == file })
	for _, r := range resources {
		if old := previous[r.ResourceID]; old != nil && old.file == file && old.Equal(r) {
			d.resources[r.ResourceID] = old
		} else {
			d.resources[r.ResourceID] = &resource{Resource: r, file: file}
		}
	}
}
