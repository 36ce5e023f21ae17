package cli

import (
	"context"
	"io"
	"net/http"
	"os"

	"github.com/sluice/sluice/internal/secret"
)

// redactedWriter needs each secret to come within one Write.
type redactedWriter struct {
	io.Writer
	redact func(string) string
}

func (w redactedWriter) Write(text []byte) (int, error) {
	if _, err := io.WriteString(w.Writer, w.redact(string(text))); err != nil {
		return 0, err
	}
	return len(text), nil
}

type redactedResponse struct{ http.ResponseWriter }

func (r redactedResponse) Write(body []byte) (int, error) {
	return redactedWriter{r.ResponseWriter, secret.RedactDocument}.Write(body)
}

func redacting(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { handler(redactedResponse{w}, r) }
}

func lookUpAndLearn(_ context.Context, name string) (string, bool) {
	value, found := os.LookupEnv(name)
	secret.Learn(name, value)
	return value, found
}

// learnFiles comes before the parser, whose errors quote the file.
func learnFiles(paths ...string) {
	for _, path := range paths {
		secret.LearnYAML(string(readRegular(path)))
	}
}
