package fingerprint_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/sessionsandbox/sessionsandbox/internal/fingerprint"
)

func TestFingerprint(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Fingerprint")
}

var _ = It("keeps the names that are stored already", func() {
	// printf '["a",{"b":1}]\n' | sha256sum
	Expect(fingerprint.Of(16, "a", map[string]int{"b": 1})).To(Equal("d277a097a77916ed"))
})
