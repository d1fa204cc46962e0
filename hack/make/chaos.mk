CHAOS_SESSIONS ?= 200
CHAOS_FAULTS ?= 1000
CHAOS_SEED ?= 1

.PHONY: chaos chaos-short
chaos: build tools-stack tools-storage ## Run the binaries through seeded faults (CHAOS_SESSIONS, CHAOS_FAULTS, CHAOS_SEED)
	CGO_ENABLED=0 go test -vet=off -tags chaos -count=1 -timeout 2h -v ./test/chaos -ginkgo.v -ginkgo.timeout=2h \
		-sessions=$(CHAOS_SESSIONS) -faults=$(CHAOS_FAULTS) -seed=$(CHAOS_SEED)

chaos-short: CHAOS_SESSIONS = 30
chaos-short: CHAOS_FAULTS = 200
chaos-short: chaos ## The same with 30 sessions and 200 faults, for CI
