# The same flags everywhere, so that our programs, the tests and the lab's artifacts share one build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(sort $(GOFLAGS) $(shell go env GOFLAGS 2>/dev/null) -trimpath)

PROGRAMS := cke ckecli cke-node cke-localproxy cke-lab
SUDO := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env=CKE_LAB)

.PHONY: build install uninstall dist artifacts demo lint test unit mtest conformance bench simulate fuzz clean

build:
	go build -ldflags='-s -w' -o bin/ $(addprefix ./cmd/,$(PROGRAMS))

# make passes the variables of its command line on: PREFIX and DESTDIR here.
install uninstall:
	@packaging/install.sh $@

# VERSION is Slipway's here. ARCHES and FORMATS pick a part, and DIST the folder.
dist:
	@packaging/dist.sh

artifacts: build
	bin/cke-lab artifacts $(if $(VERSION),--kubernetes-version $(VERSION))

# The programs are built as you, and only the lab runs as root.
demo: build
	artifacts=$$(bin/cke-lab artifacts) && $(SUDO) bin/cke-lab demo --artifacts "$$artifacts"

# A cached finding names its file by an absolute path, so checkouts that share a cache get each other's, past any //nolint.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/.lint-cache
lint:
	go build ./...
	golangci-lint run

test: unit
	go test -tags mtest -count=1 -v -timeout 40m -run '^TestDemo$$' ./mtest

# By default a program built with -race sleeps a second as it exits, and the scripts run hundreds.
unit:
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -race -timeout 30m ./...
	go test -run 'AtScale$$' $(sort $(dir $(shell grep -rlF --include='*_test.go' testkit.AtScale .)))

# One package at a time, since each boots labs. RUN picks scenarios by name.
mtest:
	go test -tags mtest -count=1 -v -timeout 4h -p 1 -run '$(or $(RUN),.)' ./mtest $(if $(RUN),,./internal/lab ./internal/agent ./internal/kube ./internal/readiness/waiter ./internal/handover ./internal/upcheck ./internal/backup ./internal/pki ./op/resource)

# FOCUS picks tests by a regular expression, which reaches the suite as typed. FRESH=1 forgets earlier results.
conformance: override export FOCUS := $(value FOCUS)
conformance: build
	artifacts=$$(bin/cke-lab conformance --build-only) && \
		$(SUDO) bin/cke-lab conformance --artifacts "$$artifacts" --results bin/conformance --focus "$$FOCUS" $(if $(FRESH),--fresh)

# ONLY picks benchmarks by name, with commas between.
bench: build
	go build -o bin/bench ./mtest/bench
	bin/bench -only '$(ONLY)' -runs $(or $(RUNS),3) -idle $(or $(IDLE),30m) -profiles '$(PROFILES)'

simulate:
	go test -count=1 -v -timeout 0 ./mtest/sim -for $(or $(FOR),30m)

fuzz:
	for package in clusterfile manifest config unitfile; do \
		go test -run '^$$' -fuzz . -fuzztime $(or $(FOR),10m) -fuzzminimizetime 200x ./internal/$$package || exit; \
	done

clean:
	rm -rf bin dist
