SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help

TOOLS := $(CURDIR)/.tools/bin
export PATH := $(TOOLS):$(PATH)
# Static binaries, and one build cache for everything but the race detector.
export CGO_ENABLED := 0

.PHONY: help
help: ## List the targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sort | awk -F ':.*## ' '{printf "  %-12s %s\n", $$1, $$2}'

.PHONY: demo
demo: dev-programs ## Show the main job from start to finish, with no cluster or account
	@bin/dev hack/demo.sh

.PHONY: dev
dev: dev-programs tools-storage ## Run the demo's stack until Ctrl-C, with a git server and a bucket for the examples
	@bin/dev -examples

.PHONY: dev-programs
dev-programs: tools-stack
	go build -o bin/ ./hack/dev ./cmd/kubectl-sandbox

.PHONY: build
build: ## Build the binaries into bin/
	go build -o bin/ ./cmd/...

# lint runs go vet. Here it would read every library again, which takes minutes.
RACE_TEST = CGO_ENABLED=1 go test -race -vet=off -timeout 35m
AT_ONCE = $(MAKE) --no-print-directory --keep-going --jobs=3

.PHONY: test test-packages interrupt
test: dev-programs tools-storage tools-formats tools-conformance tools-deploy sdk-deps ## Run the unit and envtest suites
	@$(AT_ONCE) test-controllers-focus test-controllers-skip test-packages

interrupt: tools-stack tools-storage ## Crash the operator at each external call in a session's life
	@$(AT_ONCE) interrupt-focus interrupt-skip

test-packages:
	$(RACE_TEST) -p 3 $$(go list ./... | grep -vE '/(controllers|test/interrupt)$$')

# These two suites wait a lot, so each runs in two halves: the files that match, and all others.
test-controllers-%:
	$(RACE_TEST) ./controllers -ginkgo.$*-file='/[a-o]\w*_test.go'

interrupt-%:
	$(RACE_TEST) ./test/interrupt -ginkgo.$*-file=work_test.go

.PHONY: lint
lint: tools-lint tools-shellcheck sdk-deps ## Run shellcheck, tsc, oxlint, go vet and golangci-lint
	git ls-files -z --cached --others --exclude-standard '*.sh' .ci/run | xargs -0 shellcheck
	npm --prefix examples/chat run --silent check
	go vet -tags e2e,chaos,bench,neighbours ./...
	golangci-lint run

FUZZTIME ?= 10s
.PHONY: fuzz
fuzz: ## Run each fuzz target for FUZZTIME
	@git grep --untracked -oE '^func Fuzz[A-Za-z0-9_]*' -- '*_test.go' | while IFS=': ' read -r file _ target; do \
		echo "=== $$target in $${file%/*}"; \
		go test -vet=off "./$${file%/*}" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) </dev/null; \
	done

.PHONY: manifests
manifests: $(TOOLS)/controller-gen ## Generate the deep-copy code, the CRDs and the operator's role
	controller-gen object crd paths=./api/... output:crd:dir=config/crd/bases
	go run ./hack/batchschema config/crd/bases/sessionsandbox.dev_sandboxbatches.yaml
	controller-gen rbac:roleName=manager paths=./controllers/... output:rbac:dir=config/rbac

.PHONY: generate
generate: manifests chart proto ## Generate everything
	go run ./hack/apidoc >docs/api.md

.PHONY: verify
verify: ## Check that the generated files are current
	hack/verify.sh

$(TOOLS)/controller-gen: hack/tools/go.mod
	GOBIN=$(TOOLS) go -C hack/tools install tool
	@touch $@

tools-generate: $(TOOLS)/controller-gen
tools-stack tools-storage tools-formats tools-conformance tools-bench tools-deploy tools-lint tools-shellcheck tools-generate:
	@hack/install-tools.sh $(@:tools-%=%)

include $(wildcard hack/make/*.mk)
