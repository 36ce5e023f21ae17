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

# One package at a time, so that contenders have the machine to themselves.
bench: servers connect
	$(WITH_BINARY) go test -p 1 -timeout 3h -run '^$$' -bench . -benchtime 1x ./tests/... | tee bench.txt
	go run ./tests/report < bench.txt

soak: servers
	SLUICE_SOAK_KILLS=1000 go test -v -count 1 -timeout 2h ./tests/soak
