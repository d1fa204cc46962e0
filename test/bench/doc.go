// Package bench measures the real manager binary at scale, each figure beside its baseline. Run it with make bench.
package bench
