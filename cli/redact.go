package cli

import (
	"io"
	"net/http"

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

type redactedResponse struct {
	http.ResponseWriter
	redact func(string) string
}

func (r redactedResponse) Write(body []byte) (int, error) {
	return redactedWriter{r.ResponseWriter, r.redact}.Write(body)
}

func redacting(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { handler(redactedResponse{w, secret.RedactDocument}, r) }
}

// forUser is a message as it is printed.
func forUser(text string) string { return secret.Redact(withOriginalPaths(text)) }

func documentForUser(text string) string { return secret.RedactDocument(withOriginalPaths(text)) }
