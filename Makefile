# Runtimes, images and tools are cached here, outside the checkout.
export SANDVET_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sandvet-tools

SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
RUNSC := $(or $(shell command -v runsc),$(SANDVET_TOOLS)/gvisor-pinned/runsc)
# The examples' generated suites skip their fixtures unless they are run live, so they are run by themselves.
EXAMPLES := $(wildcard ./suites/*/sandvet-suite)
PACKAGES = $(shell go list -tags live ./... | grep -v sandvet-suite)

.PHONY: build demo pictures test quick lint live-tools test-cluster test-soak test-vm bench wrappers dist pin generate

build: ## bin/sandvet and bin/sandvet-guest
	CGO_ENABLED=0 go build -o bin/ ./cmd/...

demo: build ## one verification that passes, and one that must fail
	.ci/setup runc $(if $(shell command -v runsc),,gvisor)
	CGO_ENABLED=0 go build -o bin/demo ./internal/test/demo
	$(SUDO) bin/demo "$(CURDIR)/bin/sandvet" "$(RUNSC)" $(PICTURES)

pictures: ## the manual's two, of which one is drawn from a real verification
	$(MAKE) demo PICTURES=docs

# Live tests spend part of their time waiting, so one more runs than there are cores.
test: lint live-tools ## everything, live tests included; uses sudo
	go test $(EXAMPLES)
	.ci/live -tags live -vet=off -parallel $$(($$(nproc) + 1)) -timeout 60m $(PACKAGES)

quick: ## what needs no root and no runtime, and builds no suite
	go mod download
	go vet -tags live,cluster,soak,vm,bench ./...
	DOCKER_HOST=unix:///nonexistent KUBECONFIG=/nonexistent go test -vet=off ./...

lint:
	.ci/setup linters
	go vet -tags live,cluster,soak,vm,bench ./...
	GOOS=darwin go vet ./...
	CGO_ENABLED=0 GOOS=linux GOARCH=arm64 go build -trimpath ./cmd/...
	"$(SANDVET_TOOLS)/bin/golangci-lint" run

live-tools:
	.ci/setup runc gvisor older-gvisor gvisor-mirror shim docker podman debian-image agent-image jq workflow-tools test-runner

test-cluster: ## Kubernetes: a real API server, and a cluster with two nodes and gVisor; uses sudo
	.ci/setup api-server renderers node runc gvisor older-gvisor gvisor-mirror shim test-runner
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
