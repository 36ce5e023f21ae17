package ship

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
)

func connect(t *testing.T, args ...string) *testbinary.Process {
	p := testbinary.New(t, "")
	p.Dir = root
	return p.Command(args...)
}

func TestVersionAndHelpSpeakOfSluice(t *testing.T) {
	t.Parallel()
	require.Regexp(t, `^Sluice \S+.*, on Benthos v4\.\S+ \(go1\.\S+ \w+/\w+\)\n$`, connect(t, "--version").Succeeds().Stdout())
	help := connect(t, "--help").Succeeds().Stdout()
	require.Contains(t, help, "connect - Sluice carries database changes")
	require.Contains(t, help, "connect doctor ./config.yaml")
	require.NotContains(t, help, "Benthos")
	require.NotContains(t, help, "kafka//file", "there is no such input")
}

func TestEveryExampleIsValid(t *testing.T) {
	t.Parallel()
	paths := append(filesIn(t, "config", ".yaml"), filesIn(t, "deploy/compose", "capture.yaml")...)
	report := connect(t, append([]string{"lint", "--deprecated", "--verbose"}, paths...)...).Succeeds().Stdout()
	require.Equal(t, len(paths), strings.Count(report, ": OK\n"), report)
}

// Each example is run beside the tests of its component, which have its servers.
// This catches a new one that no test has taken up.
func TestEveryExampleIsNamedByATestThatStartsIt(t *testing.T) {
	t.Parallel()
	named := map[string]bool{}
	for _, path := range filesIn(t, "tests", "_test.go") {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(root, path), nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		if file.Name.Name != "ship" {
			for _, name := range examplesStartedBy(file) {
				named[name] = true
			}
		}
	}
	for _, path := range filesIn(t, "config", ".yaml") {
		// A folder of streams is run whole.
		name, _, _ := strings.Cut(strings.TrimPrefix(path, "config/"), "/")
		assert.True(t, named[name], "no test in tests/ starts %s", path)
	}
}

// examplesStartedBy returns the file names in a file of tests, if they run a pipeline.
func examplesStartedBy(file *ast.File) (names []string) {
	runs := false
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.BasicLit:
			names = append(names, filepath.Base(strings.Trim(node.Value, `"`)))
			runs = runs || node.Value == `"run"`
		case *ast.SelectorExpr:
			runs = runs || node.Sel.Name == "Start" || strings.HasPrefix(node.Sel.Name, "Await")
		}
		return true
	})
	if !runs {
		return nil
	}
	return names
}

var binlogFile = "BINLOG=" + filepath.Join(root, "config", "quickstart-binlog.000001")

func TestConfigsSavedOnWindowsGiveTheSameResult(t *testing.T) {
	t.Parallel()
	const config = `input:
  mysql_binlog:
    files:
      - ${BINLOG}
    on_reject: stop # 注释
    stall_timeout: ${PATIENCE:30s}
pipeline:
  processors:
    - mapping: |
        root.op = this.op
        root.note = """两
        行""" + "${SUFFIX}"
output:
  stdout: {}
http:
  enabled: false
`
	p := testbinary.New(t, "")
	p.Env = []string{binlogFile}
	outputOf := func(save func(string) string) []string {
		write(t, filepath.Join(p.Dir, "saved.yaml"), save(config))
		write(t, filepath.Join(p.Dir, "saved.env"), save("SUFFIX=!\n\n# more\nPATIENCE=\"40s\"\n"))
		p.Command("lint", "-e", "saved.env", "saved.yaml").Succeeds()
		p.Command("doctor", "saved.yaml", "--env-file=saved.env").Succeeds()
		lines := p.Command("run", "-e", "saved.env", "saved.yaml").Succeeds().Lines()
		write(t, filepath.Join(p.Dir, "saved.yaml"), save(strings.Replace(config, "on_reject", "on_rejekt", 1)))
		p.Command("lint", "-e", "saved.env", "saved.yaml").FailsWith("saved.yaml(5,5)", "did you mean on_reject?")
		return lines
	}
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	bom := func(text string) string { return "\uFEFF" + text }

	want := outputOf(func(text string) string { return text })
	require.Contains(t, want, `{"note":"两\n行!","op":"insert"}`)
	require.Equal(t, want, outputOf(crlf), "CRLF")
	require.Equal(t, want, outputOf(bom), "BOM")
	require.Equal(t, want, outputOf(func(text string) string { return bom(crlf(text)) }), "both")
}

func TestSlipsAreRefusedWithTheirLineAndTheChoices(t *testing.T) {
	t.Parallel()
	const config = `input:
  mysql_binlog:
    files: ["${BINLOG}"]
    on_reject: stop
    stall_timeout: 30s
    checkpoint: {path: ${STATE:./state}}
pipeline:
  processors:
    - change_filter:
        rules:
          - name: all
            ops: [insert]
            processors:
              - log: {level: INFO, message: seen}
output:
  stdout: {}
logger:
  format: logfmt
shutdown_timeout: 20s
`
	for _, slip := range []struct {
		right, wrong, line, choices string
		onlyRun                     bool
	}{
		{right: "files:", wrong: "file:", line: "(3,5)", choices: `mysql_binlog has no field "file"; did you mean files? The choices are dsn, password_file, files, tables`},
		{right: "{path:", wrong: "{directory:", line: "(6,18)", choices: `checkpoint has no field "directory". The choices are path, cache, key`},
		{right: "ops:", wrong: "Ops:", line: "(12,13)", choices: "did you mean ops?"},
		{right: "message:", wrong: "mesage:", line: "(14,36)", choices: "did you mean message?"},
		{right: "output:", wrong: "outputs:", line: "(15,1)", choices: "did you mean output?"},
		{right: "mysql_binlog:", wrong: "mysql-binlog:", line: "(2,3)", choices: "did you mean mysql_binlog? The choices are aliyun_dts"},
		{right: "on_reject: stop", wrong: "on_reject: halt", line: "(4,", choices: `"halt" is not one of stop, skip`},
		{right: "[insert]", wrong: "[upsert]", line: "(12,", choices: "insert, update, delete"},
		{right: "logfmt", wrong: "text", line: "(18,11)", choices: "format is one of json, logfmt"},
		{right: "30s", wrong: "30", line: "(5,", choices: "one of ms, s, m, h"},
		{right: "30s", wrong: "30 seconds", line: "(5,", choices: "one of ms, s, m, h"},
		// Benthos does not tell its linter which of its own fields are durations.
		{right: "20s", wrong: "20 sec", line: "(19,19)", choices: "one of ms, s, m, h", onlyRun: true},
	} {
		t.Run(slip.wrong, func(t *testing.T) {
			p := testbinary.New(t, "%s", strings.Replace(config, slip.right, slip.wrong, 1))
			p.Env = []string{binlogFile}
			commands := []string{"run", "lint"}
			if slip.onlyRun {
				commands = commands[:1]
			}
			for _, command := range commands {
				log := p.Command(command, testbinary.ConfigFile).FailsWith().Log()
				// `run` quotes Benthos's lints in its log.
				log = strings.ReplaceAll(log, `\"`, `"`)
				require.Regexp(t, regexp.QuoteMeta(testbinary.ConfigFile+slip.line)+".*"+regexp.QuoteMeta(slip.choices), log, command)
			}
		})
	}
}
