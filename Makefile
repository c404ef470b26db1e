# Each target does its own set-up on Debian or Ubuntu. The lab needs root, so sudo is used where it must be.

GO ?= go
# Built from source, since golangci-lint refuses code for a newer Go than built it.
GOLANGCI_LINT ?= $(GO) run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0

# Runs a test binary as root, with the caller's Go toolchain, caches and settings.
ifneq ($(shell id -u),0)
AS_ROOT = sudo -E env "PATH=$(PATH)" "GOMODCACHE=$(shell $(GO) env GOMODCACHE)" GOCACHE=/var/cache/muster-lab/go-build
endif

PROVISION = $(AS_ROOT) internal/lab/provision.sh
LAB_TEST = $(GO) test -count=1 -timeout=60m $(if $(AS_ROOT),-exec '$(AS_ROOT)')
RELEASE = $(or $(MUSTER_LAB_RELEASE),bookworm)

.PHONY: build test test-all lint demo chaos lab

build:
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/muster ./cmd/muster

# Fetches the lab's hosts ahead of the tests, so that progress shows and sudo asks only once.
lab:
	@mkdir -p bin
	@$(GO) mod download
	@$(PROVISION) root $(RELEASE) >/dev/null

test: lab
	$(LAB_TEST) ./...

# Adds the second Slurm version, all SSH tests on older bashes, and the long rounds.
test-all: lab
	MUSTER_LAB_LONG=1 MUSTER_LAB_RELEASE=bookworm $(LAB_TEST) ./...
	MUSTER_LAB_RELEASE=trixie $(LAB_TEST) ./...
	for bash in 4.4 5.0 5.1; do MUSTER_LAB_BASH=$$bash $(LAB_TEST) ./internal/remote || exit; done

lint:
	$(GO) vet ./...
	$(GOLANGCI_LINT) run ./...

# STORE=mongodb uses MongoDB. KEEP=1 leaves everything up until Ctrl-C.
demo: lab
	@$(GO) test -c -o bin/demo ./e2e/demo
	@$(AS_ROOT) bin/demo -store=$(or $(STORE),sqlite) -keep=$(if $(KEEP),true,false)

# SEED=N repeats the choice of faults of an earlier round.
chaos: lab
	MUSTER_LAB_LONG=1 $(LAB_TEST) -v ./e2e/chaos $(if $(SEED),-args -seed=$(SEED))

include $(wildcard mk/*.mk)
