package checkpoint

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = DescribeTable("An exclusion, as typed, covers one path and not another",
	func(typed, covered, kept string) {
		all := parseExclusions([]string{typed})
		Expect(all.cover("/workspace/" + covered)).To(BeTrue())
		Expect(all.cover("/workspace/" + kept)).To(BeFalse())
	},
	Entry(nil, "node_modules", "a/node_modules/b", "a/node_modules2"),
	Entry(nil, " node_modules/", "a/node_modules", "a"),
	Entry(nil, "**/node_modules/**", "a/node_modules/b", "a"),
	Entry(nil, "*.py[!x]", "a/b.pyc", "a/b.pyx"),
	Entry(nil, "**/target/debug", "a/b/target/debug/c", "a/debug"),
	Entry(nil, "build/**", "build/a", "a/build"),
	Entry(nil, "./build", "build", "a/build"),
	Entry(nil, "/build", "build", "a/build"),
	Entry(nil, "/workspace/repo//build/", "repo/build", "build"),
	Entry(nil, "app/[id]", "app/[id]/page.tsx", "app/id"),
	Entry(nil, "work*", "workbook", "a"),
)
