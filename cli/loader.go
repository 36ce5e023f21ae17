package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/sluice/sluice/internal/configtext"
	"github.com/sluice/sluice/internal/engine"
)

// loader stands between a command of Benthos's and its files, so that every
// config passes through configtext. Benthos gets the result through pipes.
type loader struct {
	// command is as the user gave it.
	command engine.Command
	reader  configtext.Reader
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

// run runs the command in args.
func (l *loader) run(ctx context.Context, args []string, options ...service.CLIOptFunc) (exitCode int, err error) {
	if args, err = loadEnvFiles(args); err != nil {
		return 1, err
	}
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	var conf *service.ParsedConfig
	// The hooks that come last run first, so any other finds the streams started.
	options = slices.Concat(baseOptions(args), options, []service.CLIOptFunc{
		engine.OnConfigParse(func(parsed *service.ParsedConfig) error {
			conf = parsed
			if l.command.Name == "run" {
				engine.SetConfigFile(conf.Resources(), "", l.command.Config)
			}
			return nil
		}),
		engine.OnStreamStart(func(summary *service.RunningStreamSummary) error {
			if l.deployer == nil {
				return nil
			}
			return l.deployer.start(watching, engine.StreamsOf(summary), conf, l.documents)
		}),
	})
	exitCode, err = engine.RunCLI(ctx, l.prepare, options...)
	return exitCode, errors.Join(append(l.unlinted, err, os.RemoveAll(l.testDir))...)
}

func (l *loader) prepare(command *engine.Command) (err error) {
	l.command, l.reader, l.documents = *command, configtext.Reader{LookUp: command.LookUp}, map[string]configtext.Document{}
	if command.Name == "streams" || command.Name == "run" && command.Watch {
		if l.deployer, err = newDeployer(l.command, l.reader); err != nil {
			return err
		}
		command.Operands, command.Watch = nil, false
	}
	if command.Resources, err = service.Globs(service.OSFS(), command.Resources...); err != nil {
		return err
	}
	switch command.Name {
	case "lint":
		return l.prepareLint(command)
	case "test":
		return l.prepareTests(command)
	}
	for i, path := range command.Resources {
		if command.Resources[i], err = l.pipe(path); err != nil {
			return err
		}
	}
	return l.prepareMain(command)
}

func (l *loader) pipe(path string) (string, error) {
	doc, err := readDocument(l.reader, path)
	if err != nil {
		return "", err
	}
	l.documents[filepath.Clean(path)] = doc
	return pipeDocument(path, doc)
}

func (l *loader) prepareMain(command *engine.Command) (err error) {
	path := command.Config
	written := configtext.Document{Root: &yaml.Node{Kind: yaml.MappingNode}}
	if path != "" {
		if written, err = readDocument(l.reader, path); err != nil {
			return err
		}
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
	l.documents[filepath.Clean(path)] = doc
	pipe := func(root *yaml.Node) (string, error) {
		part, err := withRoot(doc, root)
		if err != nil {
			return "", err
		}
		return pipeText(path, part.Text)
	}
	resources := &yaml.Node{Kind: yaml.MappingNode}
	for _, name := range resourceSections {
		if section := configtext.Get(doc.Root, name); section != nil {
			resources = configtext.With(resources, name, section)
		}
	}
	resourcePath, err := pipe(resources)
	if err != nil {
		return err
	}
	command.Name, command.Overrides, command.Resources = "streams", nil, append(command.Resources, resourcePath)
	command.Config, err = pipe(configtext.Without(doc.Root, slices.Concat(streamSections, resourceSections)...))
	return err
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
	if skipsLint(doc) {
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
		if filepath.Ext(path) != ".md" { // Benthos puts no variable into a page's snippets
			if path, err = l.pipe(path); err != nil {
				l.unlinted = append(l.unlinted, err)
				continue
			}
		}
		command.Operands = append(command.Operands, path)
	}
	return nil
}
