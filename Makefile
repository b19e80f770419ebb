# Runtimes, images and tools are cached here, outside the checkout.
export SANDVET_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sandvet-tools

SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
RUNSC := $(or $(shell command -v runsc),$(SANDVET_TOOLS)/gvisor-pinned/runsc)
# Each example's generated suite is a module of its own, as a user's is.
EXAMPLES := $(wildcard ./suites/*/sandvet-suite)
# These have goroutines that share something, so their tests run under the race detector.
CONCURRENT := ./fixtures $(addprefix ./internal/,command/apply command/run command/serve command/suite command/verify engine/... \
	prove format/formats host/broker host/image host/kubeapi host/state host/witness support/bounded support/interrupt)
SEQUENTIAL = $(filter-out $(shell go list $(CONCURRENT)),$(shell go list ./...))
# Live tests spend part of their time waiting, so one more runs than there are cores.
LIVE = -vet=off -parallel $$(($$(nproc) + 1)) -timeout 60m
# The programs are built without cgo. With the tests and the linters built so too, all share one build cache.
export CGO_ENABLED := 0

.PHONY: build demo pictures test test-all quick lint sample-tools live-tools cluster-tools test-cluster test-soak test-vm bench wrappers dist pin generate

build: ## bin/sandvet and bin/sandvet-guest
	go build -o bin/ ./cmd/...

demo: build ## one verification that passes, and one that must fail
	.ci/setup runc $(if $(shell command -v runsc),,gvisor)
	go build -o bin/demo ./internal/test/demo
	$(SUDO) bin/demo "$(CURDIR)/bin/sandvet" "$(RUNSC)" $(PICTURES)

pictures: ## the manual's two, of which one is drawn from a real verification
	$(MAKE) demo PICTURES=docs

test: lint sample-tools build ## the linters, all logic tests, and a sample of the live ones; uses sudo
	for suite in $(EXAMPLES); do SANDVET="$(CURDIR)/bin/sandvet" go test -C $$suite . || exit; done
	.ci/live -vet=off $(SEQUENTIAL)
	CGO_ENABLED=1 .ci/live -vet=off -race $(CONCURRENT)
	.ci/live -tags live $(LIVE) -run '^TestSample' ./internal/test/e2e

test-all: live-tools cluster-tools ## all that `make test` leaves out, and the cluster; uses sudo
	GOOS=darwin go vet ./...
	GOOS=linux GOARCH=arm64 go build -trimpath ./cmd/...
	.ci/live -tags live,cluster $(LIVE) -skip '^TestSample' ./internal/command/action ./internal/test/e2e

quick: ## what needs no root and no runtime, and builds no suite
	go mod download
	go vet -tags live,cluster,soak,vm,bench ./...
	DOCKER_HOST=unix:///nonexistent KUBECONFIG=/nonexistent go test -vet=off ./...

lint:
	.ci/setup linters
	go vet -tags live,cluster,soak,vm,bench ./...
	"$(SANDVET_TOOLS)/bin/golangci-lint" run
	for suite in $(EXAMPLES); do (cd $$suite && go vet . && "$(SANDVET_TOOLS)/bin/golangci-lint" run) || exit; done

sample-tools:
	.ci/setup runc gvisor older-gvisor docker race git test-runner

live-tools: sample-tools
	.ci/setup gvisor-mirror shim podman debian-image agent-image workflow-tools

cluster-tools:
	.ci/setup api-server renderers node runc gvisor older-gvisor gvisor-mirror shim workflow-tools test-runner

test-cluster: cluster-tools ## of `make test-all`, only Kubernetes: a real API server, and two nodes with gVisor
	FORMAT=testname .ci/live -tags cluster -vet=off -timeout 30m -run 'Cluster' ./internal/test/e2e

test-soak: live-tools ## every sabotage under a whole verification; a busy host; a server that is killed
	FORMAT=testname .ci/live -tags live,soak -timeout 360m -run 'Soak|Sabotage' ./internal/test/e2e

test-vm: live-tools ## cgroup v2, on a real kernel in qemu
	.ci/setup vm
	FORMAT=standard-verbose .ci/live -tags live,vm -timeout 120m -run 'VM' ./internal/test/e2e

bench: live-tools ## each job beside what it should be compared with; BENCH=Check picks some
	.ci/setup bench api-server node
	.ci/live -tags live,cluster,bench -timeout 60m -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x ./internal/test/e2e

wrappers: ## the manual's table of what real wrappers deny under each runtime
	.ci/setup runc gvisor older-gvisor agent-image test-runner
	FORMAT=standard-verbose .ci/live -tags live -run TestTableOfWrappers ./internal/test/e2e

dist: ## checksummed archives for Linux and macOS, in dist/
	.ci/dist dist

pin: ## before a release is tagged: writes VERSION and its programs' digests into the checkout
	PIN=1 VERSION=$(or $(VERSION),$(error set VERSION, such as v1.2.3)) .ci/dist dist

generate: ## refresh docs/checks.md and the examples
	go test ./internal/command/explain ./suites -update
