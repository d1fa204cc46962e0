package text_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/sessionsandbox/sessionsandbox/internal/text"
)

func TestText(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Text")
}

var _ = DescribeTable("cutting text", func(s string, limit int, head, tail string) {
	Expect([]string{text.Head(s, limit), text.Tail(s, limit)}).To(Equal([]string{head, tail}))
},
	Entry("that fits", "abc", 3, "abc", "abc"),
	Entry("inside a character", "报告书", 5, "报", "书"),
	Entry("with invalid bytes", "a\xffb", 4, "a\uFFFD", "\uFFFDb"),
)

var _ = It("leaves no dot at the end of a shortened name", func() {
	Expect([]string{text.Stem("chat.eu", 5), text.Stem("chat.eu", 7)}).To(Equal([]string{"chat", "chat.eu"}))
})
