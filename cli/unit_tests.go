package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sluice/sluice/internal/configtext"
	"github.com/sluice/sluice/internal/engine"
)

// fileFields name files in a test's messages and conditions.
var fileFields = []string{"file_content", "file_equals", "file_json_equals", "file_json_contains"}

const testDirPrefix = "sluice-test-"

// prepareTests gives `connect test` a folder of substitutes. Benthos reads a config
// again for each case, with that case's variables, so each case gets one of its own.
// The folder holds only links to pipes, and so no secret.
func (l *loader) prepareTests(command *engine.Command) error {
	paths, err := configPaths(command.Operands)
	if err != nil {
		return err
	}
	for i, path := range paths {
		extension := filepath.Ext(path)
		paths[i] = filepath.Clean(strings.TrimSuffix(strings.TrimSuffix(path, extension), testSuffix) + extension)
	}
	slices.Sort(paths)
	l.testDir, err = os.MkdirTemp("", testDirPrefix)
	if err != nil {
		return err
	}
	suite := testSuite{command: command, dir: l.testDir, resources: command.Resources, moved: map[*yaml.Node]bool{}}
	command.Operands, command.Resources = nil, nil
	for i, path := range slices.Compact(paths) {
		if err := suite.add(fmt.Sprintf("%06d", i), path); err != nil {
			return err
		}
	}
	return nil
}

type testSuite struct {
	command   *engine.Command
	dir       string
	resources []string
	// moved are the file names that lead out of dir. An alias may reach one twice.
	moved map[*yaml.Node]bool
}

// add gives the command a substitute for a config, unless that has no tests.
func (s testSuite) add(name, config string) error {
	extension := filepath.Ext(config)
	definition := strings.TrimSuffix(config, extension) + testSuffix + extension
	if _, err := os.Stat(definition); errors.Is(err, fs.ErrNotExist) {
		definition = config
	}
	text, err := readFile(definition)
	if err != nil || definition == config && !isYAML(config) {
		return err
	}
	root, err := configtext.ReadVerbatim(text)
	if err != nil {
		return fmt.Errorf("%s: %w", definition, err)
	}
	written := configtext.Get(root, "tests")
	if written == nil || len(written.Content) == 0 {
		return nil
	}
	cases := &yaml.Node{Kind: written.Kind}
	for i, c := range written.Content {
		c, err := s.rewriteCase(fmt.Sprintf("%s-case%d.yaml", name, i), config, c)
		if err != nil {
			return err
		}
		cases.Content = append(cases.Content, c)
	}
	formatted, err := configtext.Format(configtext.With(configtext.Mapping(), "tests", cases))
	if err != nil {
		return err
	}
	doc, err := readDocument(s.command.LookUp, config) // for the linter
	if err != nil {
		return err
	}
	if err := s.link(name+testSuffix+".yaml", definition, formatted); err != nil {
		return err
	}
	s.command.Operands = append(s.command.Operands, filepath.Join(s.dir, name+".yaml"))
	return s.link(name+".yaml", config, doc.Text)
}

func (s testSuite) rewriteCase(name, config string, c *yaml.Node) (*yaml.Node, error) {
	home, err := filepath.Abs(filepath.Dir(config))
	if err != nil {
		return nil, err
	}
	for _, key := range []string{"input_batch", "input_batches", "output_batches"} {
		if batches := configtext.Get(c, key); batches != nil {
			s.moveFiles(batches, home)
		}
	}
	if mapping := configtext.Get(c, "target_mapping"); mapping != nil && mapping.Value != "" {
		if !filepath.IsAbs(mapping.Value) {
			c = configtext.With(c, "target_mapping", configtext.Text(filepath.Join(home, mapping.Value)))
		}
		return c, nil
	}

	target, pointer := config, "/pipeline/processors"
	if given := configtext.Get(c, "target_processors"); given != nil {
		pointer = given.Value
	}
	if file, fragment, hasFile := strings.Cut(pointer, "#"); hasFile {
		target, pointer = filepath.Join(filepath.Dir(config), strings.TrimPrefix(file, "file:")), fragment
	}
	text, err := s.configOf(c, target)
	if err == nil {
		err = s.link(name, target, text)
	}
	return configtext.With(c, "target_processors", configtext.Text(name+"#"+pointer)), err
}

// configOf joins a case's target with the files of resources, under the case's own variables.
func (s testSuite) configOf(c *yaml.Node, target string) (string, error) {
	own := map[string]string{}
	if given := configtext.Get(c, "environment"); given != nil {
		if err := given.Decode(&own); err != nil {
			return "", fmt.Errorf("%s: a test's environment: %w", target, err)
		}
	}
	variables := func(name string) (string, bool) {
		if value, isOwn := own[name]; isOwn {
			return value, true
		}
		return s.command.LookUp(name)
	}
	config, err := readDocument(variables, target)
	if err != nil {
		return "", err
	}
	for _, path := range s.resources {
		resources, err := readDocument(variables, path)
		if err != nil {
			return "", err
		}
		config.Root = withResources(config.Root, resources.Root)
	}
	return configtext.Format(config.Root)
}

// moveFiles keeps the files of messages and conditions in reach: Benthos looks
// for them beside the config.
func (s testSuite) moveFiles(node *yaml.Node, home string) {
	node = configtext.Resolve(node)
	if s.moved[node] {
		return
	}
	if node.Kind == yaml.SequenceNode {
		s.moved[node] = true
		for _, item := range node.Content {
			s.moveFiles(item, home)
		}
	}
	for _, key := range fileFields {
		if file := configtext.Get(node, key); file != nil && file.Value != "" && !s.moved[file] {
			s.moved[file] = true
			file.SetString(strings.Repeat("../", strings.Count(s.dir, "/")) + filepath.Join(home, file.Value))
		}
	}
}

func (s testSuite) link(name, original, text string) error {
	pipe, err := pipeText(original, text)
	if err != nil {
		return err
	}
	path := filepath.Join(s.dir, name)
	substitutes.Store(path, substitute{original: original})
	return os.Symlink(pipe, path)
}
