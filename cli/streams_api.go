package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/sluice/sluice/internal/configtext"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/secret"
)

var (
	errNoStream     = errors.New("stream not found; fix: add it with POST")
	errStreamExists = errors.New("stream already exists; fix: change it with PUT")
	// Benthos would run it, from standard input to standard output.
	errEmptyConfig = errors.New("the config is empty; fix: give it an input and an output")
)

// lintError is answered in the form that Benthos's API gives it.
type lintError struct {
	Lints []string `json:"lint_errors"`
}

func (e *lintError) Error() string { return strings.Join(e.Lints, "\n") }

// apiRequest is a request that changes streams or resources.
type apiRequest struct {
	*http.Request
	command engine.Command
	body    []byte
	// action is stop or start, for a request that sends no config.
	action string
}

// apiEdits are the API's requests that change something, by their routes.
var apiEdits = map[string]struct {
	methods []string
	apply   func(apiRequest, *deployment) error
}{
	"/streams":               {[]string{http.MethodPost}, apiRequest.setStreams},
	"/streams/{id}":          {[]string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}, apiRequest.editStream},
	"/resources/{type}/{id}": {[]string{http.MethodPost}, apiRequest.setResource},
}

// takeOver answers apiEdits. It leaves the rest to Benthos's handler.
func (d *deployer) takeOver(route string, handler http.HandlerFunc) http.HandlerFunc {
	edit, isEdit := apiEdits[route]
	if !isEdit {
		return handler
	}
	return func(w http.ResponseWriter, r *http.Request) {
		<-d.started
		if !slices.Contains(edit.methods, r.Method) {
			handler(w, r)
			return
		}
		// Once the body is read, the change no longer depends on its caller.
		body, err := io.ReadAll(io.LimitReader(r.Body, configtext.MaxBytes+1))
		request := apiRequest{Request: r, command: d.command, body: body}
		if route == "/streams/{id}" && r.Method == http.MethodPost {
			request.action = r.URL.Query().Get("action")
		}
		if err == nil && r.Method != http.MethodDelete && request.action == "" && len(bytes.TrimSpace(body)) == 0 {
			err = errors.New("the request has no body; fix: send the config, as with curl --data-binary @FILE")
		}
		if err == nil {
			secret.LearnYAML(string(body))
			timeout, _ := time.ParseDuration(r.URL.Query().Get("timeout"))
			err = d.change(cmp.Or(max(timeout, 0), d.timeout), func(next *deployment) error { return edit.apply(request, next) })
		}
		if err != nil {
			d.log.Warnf("%s %s is not applied: %v", r.Method, r.URL.Path, err)
			refuse(w, err)
		}
	}
}

func refuse(w http.ResponseWriter, err error) {
	if lints, isLint := errors.AsType[*lintError](err); isLint {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		_ = json.NewEncoder(w).Encode(lints)
		return
	}
	status := http.StatusBadRequest
	if errors.Is(err, errNoStream) {
		status = http.StatusNotFound
	} else if _, wasBegun := errors.AsType[*undoneError](err); wasBegun {
		status = http.StatusBadGateway
	}
	http.Error(w, "Error: "+err.Error(), status)
}

func (r apiRequest) editStream(next *deployment) error {
	name := path.Base(r.URL.Path)
	old := next.streams[name]
	switch {
	case r.action != "":
		return r.stopOrStart(next, name)
	case r.Method == http.MethodDelete && next.stopped[name] != nil:
		delete(next.stopped, name)
		return nil
	case old != nil && r.Method == http.MethodPost:
		return errStreamExists
	case old == nil && r.Method != http.MethodPost:
		return errNoStream
	case r.Method == http.MethodDelete:
		delete(next.streams, name)
		return nil
	}
	doc, err := r.command.LookUp.Read(r.body)
	if err == nil && r.Method == http.MethodPatch {
		doc, err = withRoot(doc, configtext.Merge(old.root, doc.Root))
	}
	if err != nil {
		return err
	}
	next.streams[name], err = r.parse(doc, streamFile)
	return err
}

// stopOrStart does nothing to a stream that is already stopped or started.
func (r apiRequest) stopOrStart(next *deployment, name string) error {
	s := cmp.Or(next.streams[name], next.stopped[name])
	switch {
	case s == nil:
		return errNoStream
	case r.action == "stop":
		next.stopped[name] = s
		delete(next.streams, name)
	case r.action == "start":
		next.streams[name] = s
	default:
		return fmt.Errorf("there is no action %q; fix: use stop or start", r.action)
	}
	return nil
}

func (r apiRequest) setStreams(next *deployment) error {
	all, err := r.command.LookUp.ReadStreams(r.body)
	if err != nil {
		return err
	}
	if all.Root.Kind != yaml.MappingNode {
		return errors.New("the body is not a mapping; fix: send each stream's name with its config")
	}
	clear(next.streams)
	clear(next.stopped)
	for pair := range slices.Chunk(all.Root.Content, 2) {
		name := pair[0].Value
		if name == "" {
			return fmt.Errorf("line %d: a stream has no name; fix: give it one", pair[0].Line)
		}
		doc, err := withRoot(all, configtext.Resolve(pair[1]))
		if err == nil {
			next.streams[name], err = r.parse(doc, streamFile)
		}
		if lints, isLint := errors.AsType[*lintError](err); isLint {
			for i, lint := range lints.Lints {
				lints.Lints[i] = fmt.Sprintf("stream '%s': %s", name, lint)
			}
		}
		if err != nil {
			return inStream(name, err)
		}
	}
	return nil
}

func (r apiRequest) setResource(next *deployment) error {
	id := engine.ResourceID{Kind: path.Base(path.Dir(r.URL.Path)), Label: path.Base(r.URL.Path)}
	if !slices.Contains(engine.ResourceKinds, id.Kind) {
		return fmt.Errorf("there are no resources of type %s; fix: use one of %s", id.Kind, strings.Join(engine.ResourceKinds, ", "))
	}
	doc, err := r.command.LookUp.ReadComponent(id.Kind, r.body)
	if err != nil {
		return err
	}
	// It is parsed as the one entry of a file. The path may give a label that a file cannot.
	entries := configtext.List(configtext.With(doc.Root, "label", configtext.Text("posted")))
	doc, err = withRoot(doc, configtext.With(configtext.Mapping(), id.Kind+"_resources", entries))
	if err != nil {
		return err
	}
	file, err := r.parse(doc, resourceFile)
	if err != nil {
		return err
	}
	posted := &resource{Resource: file.conf.Resources()[0]}
	posted.ResourceID = id
	next.resources[id] = posted
	return nil
}

func (r apiRequest) parse(doc configtext.Document, role fileRole) (*stream, error) {
	if len(doc.Root.Content) == 0 {
		return nil, errEmptyConfig
	}
	if lints := lint(r.command.Parser, doc, role); len(lints) > 0 && r.URL.Query().Get("chilled") != "true" {
		return nil, &lintError{lints}
	}
	conf, err := r.command.Parser.Parse(doc.Text)
	return &stream{conf: conf, root: doc.Root}, err
}
