TOOLS ?= $(HOME)/.cache/sluice-tools
GOLANGCI := $(TOOLS)/golangci-lint

# As in a release. Tests that build a binary then share one build cache.
export CGO_ENABLED := 0
WITH_BINARY := SLUICE_BINARY=$(CURDIR)/connect

.PHONY: connect servers test lint bench soak

connect:
	go build -o connect ./cmd/connect

servers:
	scripts/install-servers

test: servers connect
	$(WITH_BINARY) go test -timeout 60m -parallel 4 ./...

lint: $(GOLANGCI)
	go vet ./...
	$(GOLANGCI) run ./...

$(GOLANGCI):
	GOBIN=$(TOOLS) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

# JOBS="Binlog DTS" runs only those again, and keeps the results of the others.
# With JOBS="SQLCopy SQLLoad", REPORT=sql writes their figures alone, and needs no other result.
bench: servers connect
	$(WITH_BINARY) scripts/bench $(JOBS)
	go run ./tests/report $(REPORT)

soak: servers
	SLUICE_SOAK_KILLS=1000 go test -v -count 1 -timeout 2h ./tests/soak
