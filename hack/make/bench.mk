BENCH_ROUNDS ?= 3

.PHONY: bench bench-scale
bench: bench-staging bench-scale ## Measure everything that needs no cluster, each figure beside its baseline

bench-scale: build tools-stack
	go test -tags bench -count=1 -timeout 2h -v ./test/bench -ginkgo.v -ginkgo.timeout=2h -rounds=$(BENCH_ROUNDS) $(BENCH_FLAGS)
