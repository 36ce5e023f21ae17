package search

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/rowsink"
)

const (
	maxIDBytes = 512
	// actionBytes is about the length of an action line.
	actionBytes = 128
	unversioned = -1
)

// bulk is one request.
type bulk struct {
	body  []byte
	items []item
	// estimate is the sum of sizeOf its writes.
	estimate int
	// lastIndex is a name that has been checked.
	lastIndex string
}

type item struct {
	write   *rowsink.Write
	version int64
}

func (w *writer) add(request *bulk, write *rowsink.Write) error {
	write.Location[locationIndex] = strings.ToLower(write.Location[locationIndex])
	if index := write.Location[locationIndex]; index != request.lastIndex {
		switch err := checkIndexName(index); {
		case err != nil && write.Action == rowsink.Delete:
			return nil // no such index can exist
		case err != nil:
			return w.indexFailure(write, err)
		}
		request.lastIndex = index
	}
	version, err := w.versionOf(write.Change)
	if err != nil {
		return err
	}
	it := item{write, version}
	if err := it.validate(w.hasMapping); err != nil {
		return err
	}
	switch write.Action {
	case rowsink.Delete:
		request.addAction("delete", it)
	case rowsink.Put:
		request.addAction("index", it)
		request.addLine("", write.Value, "")
	default:
		request.addPatch(it)
	}
	return nil
}

func (w *writer) versionOf(item message.Item) (int64, error) {
	if !w.isVersioned(item) {
		return unversioned, nil
	}
	if item.Table() != nil {
		return item.Version(), nil
	}
	text := item.Extra(change.MetaVersion)
	version, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, failure.Rejectf("the metadata `version` is %.40q, not a whole number from 0 up", text).
			WithFix("if it is not a change's version, set %s: false", fieldExternalVersion)
	}
	return int64(version), nil
}

// patches is for rowsink.Layout. The server's update action takes no external version.
func (w *writer) patches(item message.Item) bool { return !w.isVersioned(item) }

func (w *writer) isVersioned(item message.Item) bool {
	if item.Table() != nil {
		return w.externalVersion && item.Version() != 0
	}
	_, isPresent := item.LookUp(change.MetaVersion)
	return w.externalVersion && isPresent
}

// validate refuses what would fail the whole request, or spoil a document.
func (it item) validate(mapped bool) error {
	write := it.write
	for _, name := range write.Location {
		if !utf8.ValidString(name) {
			return failure.Rejectf("%s: its index, id or routing is not UTF-8", it).WithFix(`add .encode("hex") to the expression`)
		}
	}
	switch {
	case len(write.Location[locationID]) > maxIDBytes:
		return failure.Rejectf("%s: the id is over the server's limit of %d bytes", it, maxIDBytes).
			WithFix(`set %s: ${! @key.hash("sha256").encode("hex") }, and load the index again`, fieldID)
	case write.Action == rowsink.Put && mapped && (!gjson.Parse(write.Value).IsObject() || !gjson.Valid(write.Value)):
		return failure.Rejectf("%s: it is not a JSON object", it).WithFix("have %s give an object", fieldDocument)
	}
	return nil
}

func (it item) String() string {
	return fmt.Sprintf("the document %.100q in %.255q", it.write.Location[locationID], it.write.Location[locationIndex])
}

func (b *bulk) addAction(action string, it item) {
	location := &it.write.Location
	line := append(append(append(b.body, `{"`...), action...), `":{"_index":`...)
	line = jsonwrite.AppendString(line, location[locationIndex])
	line = jsonwrite.AppendString(append(line, `,"_id":`...), location[locationID])
	if location[locationRouting] != "" {
		line = jsonwrite.AppendString(append(line, `,"routing":`...), location[locationRouting])
	}
	if it.version != unversioned {
		// Not "external", which refuses an equal version. One change can take two
		// actions on one document, as when its routing changes, and a retry must
		// be able to do both again.
		line = strconv.AppendInt(append(line, `,"version_type":"external_gte","version":`...), it.version, 10)
	}
	b.body, b.items = append(line, "}}\n"...), append(b.items, it)
}

// addLine puts JSON on one line. Valid JSON has line breaks only as spacing.
func (b *bulk) addLine(prefix, json, suffix string) {
	b.body = append(append(b.body, prefix...), strings.ReplaceAll(json, "\n", " ")...)
	b.body = append(append(b.body, suffix...), '\n')
}

// addPatch sets the columns that a partial row has. It creates a document that
// is missing, since a replay may come after the row's delete.
func (b *bulk) addPatch(it item) {
	update := func(columns string) {
		b.addAction("update", it)
		b.addLine(`{"doc_as_upsert":true,"doc":`, columns, "}")
	}
	// The server merges objects, which would keep the old members of a JSON column.
	var objects []string
	for name, value := range gjson.Parse(it.write.Value).ForEach {
		if value.IsObject() {
			objects = append(objects, name.Raw+":null")
		}
	}
	if objects != nil {
		update("{" + strings.Join(objects, ",") + "}")
	}
	update(it.write.Value)
}

// send returns the server's reply to a request whose items have yet to be read.
func (w *writer) send(ctx context.Context, request *bulk) (reply []byte, err error) {
	if err := w.keepTombstones(ctx, request.items); err != nil {
		return nil, err
	}
	answer, err := w.client.Do(ctx, httpclient.Request{Path: "_bulk", Query: w.bulkQuery, ContentType: "application/x-ndjson", Body: request.body})
	if err == nil && !answer.OK() {
		err = w.requestFailure(answer)
	}
	return answer.Body, err
}
