package cli

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// envPipes keeps the pipes from being closed as garbage.
var envPipes []*os.File

// withPlainEnvFiles gives Benthos each --env-file without what Windows adds.
// It would keep a CR in every value, and a byte-order mark in the first name,
// so that the config's default was used in silence.
func withPlainEnvFiles(args []string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		flag, value, joined := strings.Cut(arg, "=")
		switch {
		case !slices.Contains([]string{"-e", "--e", "-env-file", "--env-file"}, flag):
		case joined:
			args[i] = flag + "=" + plainEnvFiles(value)
		case i+1 < len(args):
			args[i+1] = plainEnvFiles(args[i+1])
		}
	}
	return args
}

// plainEnvFiles leaves any error for Benthos to meet and report.
func plainEnvFiles(patterns string) string {
	paths, err := service.Globs(service.OSFS(), strings.Split(patterns, ",")...)
	if err != nil || len(paths) == 0 {
		return patterns
	}
	for i, path := range paths {
		text := readRegular(path)
		plain := bytes.ReplaceAll(bytes.TrimPrefix(text, []byte("\uFEFF")), []byte("\r\n"), []byte("\n"))
		if len(plain) == len(text) {
			continue
		}
		// A pipe, so that secrets are not copied to a disk.
		if reader, writer, err := os.Pipe(); err == nil {
			go func() {
				defer writer.Close()
				_, _ = writer.Write(plain)
			}()
			envPipes = append(envPipes, reader)
			paths[i] = fmt.Sprintf("/dev/fd/%d", reader.Fd())
		}
	}
	return strings.Join(paths, ",")
}
