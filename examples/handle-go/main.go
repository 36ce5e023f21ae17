// Command handle-go is a handle that turns sensor readings into points.
//
//	go run ./examples/handle-go [HOST:PORT]
//
// A reading is {"sensor": "a", "celsius": 20.5, "time": 1700000000}.
package main

import (
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"os"
)

type message struct {
	Topic string `json:"topic"`
	Value []byte `json:"value"` // base64 on the wire
}

type point struct {
	Measurement string             `json:"measurement"`
	Tags        map[string]string  `json:"tags"`
	Fields      map[string]float64 `json:"fields"`
	Time        int64              `json:"time"`
}

func toPoint(m message) (point, error) {
	var reading struct {
		Sensor  string
		Celsius *float64
		Time    int64
	}
	if err := json.Unmarshal(m.Value, &reading); err != nil {
		return point{}, err
	}
	if reading.Sensor == "" || reading.Celsius == nil || reading.Time == 0 {
		return point{}, errors.New("it needs sensor, celsius and time")
	}
	return point{
		Measurement: "temperature",
		Tags:        map[string]string{"topic": m.Topic, "sensor": reading.Sensor},
		Fields:      map[string]float64{"celsius": *reading.Celsius},
		// The reading's own time makes a redelivery overwrite the same point.
		Time: reading.Time,
	}, nil
}

func handle(w http.ResponseWriter, r *http.Request) {
	var messages []message
	if err := json.NewDecoder(r.Body).Decode(&messages); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var points []point
	for _, m := range messages {
		if len(m.Value) == 0 { // a tombstone or an empty message
			continue
		}
		p, err := toPoint(m)
		if err != nil {
			// Sluice finds the message at fault, and stops or sets it aside.
			http.Error(w, "not a reading: "+err.Error(), http.StatusUnprocessableEntity)
			return
		}
		points = append(points, p)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-category", "metric")
	if err := json.NewEncoder(w).Encode(points); err != nil {
		log.Print(err)
	}
}

func main() {
	address := "127.0.0.1:8080"
	if len(os.Args) > 1 {
		address = os.Args[1]
	}
	http.HandleFunc("POST /", handle)
	log.Fatal(http.ListenAndServe(address, nil))
}
