package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/sluice/sluice/internal/configtext"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/safety"
)

// loader stands between a command of Benthos's and its files, so that every
// config passes through configtext. Benthos gets the result through pipes.
type loader struct {
	// command is as the user gave it.
	command engine.Command
	// documents are those whose resources Benthos was given, by their original paths.
	documents map[string]configtext.Document
	// unlinted are the errors of files that `lint` was not given.
	unlinted []error
	// testDir is removed at the end.
	testDir string

	listening listening
	// deployer is set under `streams` and `run --watcher`.
	deployer *deployer
}

func (l *loader) prepare(command *engine.Command) (err error) {
	l.command, l.documents = *command, map[string]configtext.Document{}
	if command.Name == "run" || command.Name == "streams" {
		// Benthos would mix the log with the messages of any output but a bare `stdout`.
		command.Apply(engine.PrintTo(os.Stderr, os.Stderr))
	} else {
		command.Apply(engine.PrintTo(redactedWriter{os.Stdout, documentForUser}, redactedWriter{os.Stderr, forUser}))
	}
	if command.Name == "streams" || command.Name == "run" && command.Watch {
		l.deployer, err = newDeployer(l.command)
		if err != nil {
			return err
		}
		command.Operands, command.Watch = nil, false
	}
	command.Resources, err = service.Globs(service.OSFS(), command.Resources...)
	switch {
	case err != nil:
		return err
	case command.Name == "lint":
		return l.prepareLint(command)
	case command.Name == "test":
		return l.prepareTests(command)
	}
	for i, path := range command.Resources {
		command.Resources[i], err = l.pipe(path)
		if err != nil {
			return err
		}
	}
	return l.prepareMain(command)
}

// finish adds what Sluice has to say to the outcome of a command.
func (l *loader) finish(exitCode int, err error) error {
	err = errors.Join(append(l.unlinted, err, os.RemoveAll(l.testDir))...)
	paths, _ := configPaths(l.command.Operands) // the command has reported a bad pattern
	if l.command.Config != "" {
		paths = append(paths, l.command.Config)
	}
	if l.command.Name == "lint" {
		err = errors.Join(err, lintDelivery(paths))
	}
	if exitCode != 0 {
		err = withAdvice(err, paths...)
	}
	return err
}

func (l *loader) pipe(path string) (string, error) {
	doc, err := readDocument(l.command.LookUp, path)
	if err != nil {
		return "", err
	}
	l.documents[filepath.Clean(path)] = doc
	return pipeDocument(path, doc)
}

func (l *loader) prepareMain(command *engine.Command) error {
	path := command.Config
	written, err := readDocument(command.LookUp, path)
	if err != nil {
		return err
	}
	doc, err := override(command.Parser, written, command.Overrides)
	switch {
	case err != nil:
		return err
	case command.Name == "run" && l.deployer != nil:
		err = l.splitMain(command, doc)
	case path != "":
		command.Config, err = pipeDocument(path, written) // Benthos applies the overrides again
	}
	if command.Name != "echo" {
		l.listening = listeningOf(command.Parser, doc.Root)
		command.Overrides = append(slices.Clip(command.Overrides), "http.enabled=false")
	}
	return err
}

// splitMain turns `run --watcher` into streams mode, the only one in which a
// stream can be replaced from outside Benthos. The config's stream is its one
// stream, with no name. That mode takes resources only from files of their own.
func (l *loader) splitMain(command *engine.Command, doc configtext.Document) (err error) {
	path := command.Config
	l.documents[path] = doc
	pipe := func(root *yaml.Node) (string, error) {
		part, err := withRoot(doc, root)
		if err != nil {
			return "", err
		}
		return pipeText(path, part.Text)
	}
	resourcePath, err := pipe(withResources(configtext.Mapping(), doc.Root))
	if err != nil {
		return err
	}
	command.Name, command.Overrides, command.Resources = "streams", nil, append(command.Resources, resourcePath)
	command.Config, err = pipe(configtext.Without(doc.Root, slices.Concat(streamSections, resourceSections)...))
	return err
}

// withResources copies a config, with the resources of another after its own.
func withResources(config, other *yaml.Node) *yaml.Node {
	for _, name := range resourceSections {
		if added := configtext.Get(other, name); added != nil {
			config = configtext.Appended(config, name, added)
		}
	}
	return config
}

// override applies the values of --set.
func override(parser *engine.Parser, doc configtext.Document, overrides []string) (configtext.Document, error) {
	if len(overrides) == 0 {
		return doc, nil
	}
	if err := parser.Override(doc.Root, overrides); err != nil {
		return doc, err
	}
	return withRoot(doc, doc.Root)
}

// withRoot makes a document of nodes that were built from another's.
func withRoot(doc configtext.Document, root *yaml.Node) (configtext.Document, error) {
	text, err := configtext.Format(root)
	if strings.HasPrefix(doc.Text, lintSwitch) {
		text = lintSwitch + "\n" + text
	}
	return configtext.Document{Text: text, Root: root, Unset: doc.Unset}, err
}

// prepareLint lets the other files be linted when one cannot be read.
func (l *loader) prepareLint(command *engine.Command) error {
	paths, err := configPaths(command.Operands)
	if err != nil {
		return err
	}
	if command.Config != "" {
		paths = append(paths, command.Config)
	}
	paths = append(paths, command.Resources...)
	command.Config, command.Operands, command.Resources = "", nil, nil
	for _, path := range paths {
		if filepath.Ext(path) == ".md" { // Benthos puts no variable into a page's snippets
			command.Operands = append(command.Operands, path)
		} else if pipe, err := l.pipe(path); err != nil {
			l.unlinted = append(l.unlinted, err)
		} else {
			command.Operands = append(command.Operands, pipe)
		}
	}
	return nil
}

// lintDelivery gives the refusals that `run` would. They depend on the whole
// config, and a Benthos lint rule sees only its own field. Benthos reports
// files that cannot be read or parsed.
func lintDelivery(paths []string) error {
	var plans []*safety.Plan
	for _, path := range paths {
		text, _ := readConfig(path)
		plans = append(plans, gate.PlanOf(engine.ComponentsOf(text)))
	}
	var refusals []error
	reached := safety.Reached(plans)
	for i, plan := range plans {
		if err := plan.Err(); err != nil && slices.Contains(reached, plan) {
			refusals = append(refusals, fmt.Errorf("%s: %w", paths[i], err))
		}
	}
	return errors.Join(refusals...)
}
