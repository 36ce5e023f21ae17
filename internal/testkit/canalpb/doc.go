// Package canalpb is protoc's code for canal's protocol. It is the benchmark's
// baseline and the test server's codec, so that neither shares code with
// canal_server.
package canalpb

//go:generate protoc --go_out=. --go_opt=paths=source_relative canal.proto
