package checkpoint_test

import (
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/localtest"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/s3test"
)

// BenchmarkCheckpoint uses 20,000 files of 4 KiB and one of 128 MiB, none compressible.
func BenchmarkCheckpoint(b *testing.B) {
	RegisterTestingT(b)
	sandboxes, storage = localtest.Start(b), s3test.Start(b)
	bucket = storage.NewBucket()
	newSession()
	request.Class.Spec.Limits = v1alpha1.ClassLimits{InputBytes: new(resource.MustParse("2Gi")), InputEntries: 100_000}
	sh("head -c 81920000 /dev/urandom | split -a 4 -b 4096; head -c 128M /dev/urandom > large")

	b.Run("changed", func(b *testing.B) {
		for b.Loop() {
			sh("echo x >> log")
			save()
		}
	})
	b.Run("unchanged", func(b *testing.B) {
		save() // no file is fresh by now, so this one records their stamps
		for b.Loop() {
			save()
		}
	})
	b.Run("restore", func(b *testing.B) {
		for b.Loop() {
			replace()
			Expect(restore()).NotTo(BeEmpty())
		}
	})
}
