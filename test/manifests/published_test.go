package manifests_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var (
	yamlBlock    = regexp.MustCompile("(?s)```yaml\n(.*?)```")
	namespaceKey = regexp.MustCompile(`(?m)^(?:  |metadata: \{.*)namespace: ([a-z0-9-]+)`)
	link         = regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`)
)

func glob(patterns ...string) (files []string) {
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(filepath.Join("../..", pattern))
		files = append(files, matches...)
	}
	return files
}

func read(file string) string {
	text, err := os.ReadFile(file)
	Expect(err).NotTo(HaveOccurred())
	return string(text)
}

// expectApplies uses a dry run, since many examples share a name. It passes through all validation.
func expectApplies(text string) {
	GinkgoHelper()
	for _, match := range namespaceKey.FindAllStringSubmatch(text, -1) {
		_, _ = kubectl("", "create", "namespace", match[1]) // it may exist
	}
	output, err := kubectl(text, "create", "--dry-run=server", "--validate=strict", "-f", "-")
	Expect(err).NotTo(HaveOccurred(), "%s\n%s", output, text)
}

var _ = Describe("what the project publishes", func() {
	samples, pages := glob("config/samples/*.yaml"), glob("*.md", "docs/*.md")
	samples = slices.DeleteFunc(samples, func(file string) bool { return filepath.Base(file) == "kustomization.yaml" })

	It("is found", func() {
		Expect(samples).To(ContainElement(HaveSuffix("session.yaml")))
		Expect(pages).To(ContainElement(HaveSuffix("README.md")))
	})

	for _, sample := range samples {
		It("applies: "+filepath.Base(sample), func() { expectApplies(read(sample)) })
	}

	for _, page := range pages {
		It("has manifests that apply and links that lead somewhere: "+filepath.Base(page), func() {
			for _, block := range yamlBlock.FindAllStringSubmatch(read(page), -1) {
				if strings.Contains(block[1], "apiVersion:") {
					expectApplies(block[1])
				}
			}
			for _, match := range link.FindAllStringSubmatch(read(page), -1) {
				Expect(filepath.Join(filepath.Dir(page), match[1])).To(BeAnExistingFile())
			}
		})
	}
})
