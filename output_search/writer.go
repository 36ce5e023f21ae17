// Package search is the search_writer output.
package search

import (
	"context"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/rowsink"
)

const (
	fieldIndex           = "index"
	fieldID              = "id"
	fieldRouting         = "routing"
	fieldDocument        = "document"
	fieldPipeline        = "pipeline"
	fieldExternalVersion = "external_version"
	fieldRememberDeletes = "remember_deletes"
	fieldMaxRequestBytes = "max_request_bytes"
	fieldParallel        = "parallel_requests"
)

// The names in a rowsink.Location.
const (
	locationIndex = iota
	locationID
	locationRouting
)

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Keeps an Elasticsearch or OpenSearch index in step with change events.").
		Description("Writes through the bulk API and reads the result of every item. The row is the document, a delete deletes it, and DDL is skipped. "+
			"`index`, `id` and `routing` are worked out for the old and for the new row, each seen as `this.after`, so an update that changes one of them moves the document. A null in any of them is a reject.").
		Fields(httpclient.Fields("The cluster's address, without an index.")...).
		Fields(
			service.NewInterpolatedStringField(fieldIndex).
				Description("The index or alias. It is put in lower case, as the server demands.").
				Example("products").Example("${! @table }"),
			service.NewInterpolatedStringField(fieldID).
				Description("The document's id. The default is the row's key; several columns are joined with `:`, and a `:` or `\\` in one of them gets a `\\` before it.").
				Example("${! @database }-${! this.key.id }").Optional(),
			service.NewBloblangField(fieldDocument).
				Description("Makes the document from the row, which is `this`. `deleted()` deletes the document.").
				Example(`root = if this.archived == 1 { deleted() } else { this.without("cost") }`).Optional(),
			service.NewInterpolatedStringField(fieldRouting).
				Description("The value that chooses the shard, in place of the id.").
				Example("${! this.after.customer }").Optional().Advanced(),
			fields.NewText(fieldPipeline, "An ingest pipeline for each document. It must not change the index or the id, since deletes do not pass through it.").Advanced(),
			service.NewBoolField(fieldExternalVersion).
				Description("Send a change's metadata `version`, where it has one, as the document's external version, so that a write that arrives late cannot replace a newer one.").
				Default(true).Advanced(),
			fields.NewDuration(fieldRememberDeletes).
				Description("How long an index must remember a deleted document's version, and so refuse a late write that would bring it back. A lower `index.gc_deletes` is raised to this. `0s` leaves the setting alone.").
				Default("10m").Advanced(),
			service.NewIntField(fieldMaxRequestBytes).
				Description("A request ends with the document that takes it past this size.").
				Default(8<<20).Advanced(),
			service.NewIntField(fieldParallel).
				Description("The most requests at once for each lane or partition of the input. The changes of one document always stay in order; with 1, so do all of a lane's.").
				Default(4).Advanced(),
		).
		Fields(rowsink.Fields("deletes every document in the table's index, and keeps the index; it still stops at a RENAME, a partition or DROP DATABASE.")...)
}

func init() { plugin.RegisterOutput("search_writer", spec(), newWriter) }

type writer struct {
	*rowsink.Sink
	client           *httpclient.Client
	index            *rowsink.Name
	bulkQuery        url.Values
	hasMapping       bool
	hasRouting       bool
	externalVersion  bool
	rememberDeletes  time.Duration
	maxRequestBytes  int
	parallelRequests int

	log   *service.Logger
	skips *service.MetricCounter
	// retention holds, for each index, when to look at its gc_deletes again.
	retention sync.Map
	lanes     plugin.Lanes[shares]
	// tooLarge is the size of the last request for several batches that the server refused whole, or 0.
	tooLarge atomic.Int64
}

var (
	_ rowsink.Store     = (*writer)(nil)
	_ plugin.Overlapper = (*writer)(nil)
	_ plugin.RunReader  = (*writer)(nil)
	_ preflight.Checker = (*writer)(nil)
)

func newWriter(conf *service.ParsedConfig, res *service.Resources) (*writer, error) {
	f := fields.Read(conf)
	w := &writer{
		index:            rowsink.ReadName(f, fieldIndex),
		bulkQuery:        url.Values{"filter_path": {"errors,items.*.status,items.*.error"}},
		hasMapping:       f.Has(fieldDocument),
		hasRouting:       f.Has(fieldRouting),
		externalVersion:  f.Bool(fieldExternalVersion),
		rememberDeletes:  f.DurationAtLeast(fieldRememberDeletes, 0),
		maxRequestBytes:  f.IntAtLeast(fieldMaxRequestBytes, 1),
		parallelRequests: f.IntAtLeast(fieldParallel, 1),
		log:              res.Logger(), skips: plugin.NewSkipCounter(res),
	}
	if pipeline := f.String(fieldPipeline); pipeline != "" {
		w.bulkQuery.Set("pipeline", pipeline)
	}
	if name, static := w.index.Static(); static {
		f.Check(fieldIndex, checkIndexName(name))
	}
	id := rowsink.KeyName(fieldID)
	if f.Has(fieldID) {
		id = rowsink.ReadName(f, fieldID)
		f.Check(fieldID, id.TellsRowsApart())
	}
	w.Sink = rowsink.New(f, res, rowsink.Layout{
		Names:   [...]*rowsink.Name{locationIndex: w.index, locationID: id, locationRouting: rowsink.ReadName(f, fieldRouting)},
		Mapping: f.Mapper(fieldDocument),
		Escape:  escapeIndex, Patches: w.patches,
	}, w)
	w.client = httpclient.New(f, "the search server", "")
	return w, f.Err()
}

// OverlapsBatches is plugin.Overlapper's.
func (*writer) OverlapsBatches() {}

func (w *writer) Close(context.Context) error {
	w.client.Close()
	return nil
}
