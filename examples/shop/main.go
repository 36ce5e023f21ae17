// Command shop is a custom binary: all of `connect`, with a subscriber, a change
// handler, hooks and HTTP routes of its own.
//
//	go run ./examples/shop run examples/shop/events.yaml
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"sync"

	"github.com/sluice/sluice"
)

// orders and prices stand in for a database. Writing by key makes a message that
// comes twice harmless.
var orders, prices sync.Map

func main() {
	sluice.RegisterSubscriber("record_order", recordOrder)
	sluice.RegisterChangeHandler("record_price", recordPrice)
	sluice.RegisterHook("open_shop", func(context.Context) error {
		log.Print("the shop is open")
		return nil
	})
	sluice.RegisterHook("close_shop", func(context.Context) error {
		log.Print("the shop is closed")
		return nil
	})
	sluice.HandlePublicFunc("GET /orders/{id}", show(&orders))
	sluice.HandlePublicFunc("GET /prices/{id}", show(&prices))
	sluice.HandleFunc("POST /events", sendEvent)
	sluice.Main()
}

func recordOrder(_ context.Context, event sluice.Event) error {
	var order struct {
		ID       json.Number
		Quantity int
	}
	if err := event.Fields.Decode(&order); err != nil {
		return sluice.Reject(err)
	}
	if order.Quantity == 0 {
		return sluice.Skip(errors.New("nothing was ordered"))
	}
	orders.Store(order.ID.String(), event.Fields)
	return nil
}

func recordPrice(_ context.Context, change sluice.Change) error {
	var key struct{ ID json.Number }
	if err := change.Key.Decode(&key); err != nil {
		return err
	}
	switch change.Op {
	case sluice.Insert, sluice.Snapshot, sluice.Update:
		prices.Store(key.ID.String(), change.After)
	case sluice.Delete:
		prices.Delete(key.ID.String())
	case sluice.Truncate:
		prices.Clear()
	}
	return nil
}

func show(store *sync.Map) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, found := store.Load(r.PathValue("id"))
		if !found {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value)
	}
}

// sendEvent gives an event to the same subscribers as those from Kafka.
func sendEvent(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	switch err := sluice.Send(r.Context(), body); {
	case err == nil:
		w.WriteHeader(http.StatusNoContent)
	case sluice.IsReject(err):
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
	default:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}
