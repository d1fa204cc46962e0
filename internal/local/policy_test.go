package local

import (
	"net/netip"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = DescribeTable("An egress policy",
	func(deny, allow, host string, want bool) {
		p, err := parsePolicy(egressRules{DenyOut: []string{deny}, AllowOut: []string{allow}})
		Expect(err).NotTo(HaveOccurred())
		address, err := netip.ParseAddr(host)
		Expect(p.allowsName(host) || err == nil && p.allowsAddress(address)).To(Equal(want))
	},
	Entry("ignores case and a final dot", "0.0.0.0/0", "PyPI.org", "pypi.ORG.", true),
	Entry("does not take a name for its subdomains", "0.0.0.0/0", "pypi.org", "files.pypi.org", false),
	Entry("takes a wildcard for subdomains", "0.0.0.0/0", "*.pypi.org", "a.files.pypi.org", true),
	Entry("does not take a wildcard for the bare name", "0.0.0.0/0", "*.pypi.org", "pypi.org", false),
	Entry("does not take a wildcard for a longer name", "0.0.0.0/0", "*.pypi.org", "notpypi.org", false),
	Entry("lets allow win", "10.0.0.0/8", "10.2.0.0/16", "10.2.3.4", true),
	Entry("denies the rest of a range", "10.0.0.0/8", "10.2.0.0/16", "10.3.0.1", false),
	Entry("leaves what no rule names open", "10.0.0.0/8", "10.2.0.0/16", "192.0.2.1", true),
	Entry("sees through a mapped address", "10.0.0.0/8", "10.2.0.0/16", "::ffff:10.3.0.1", false),
	Entry("denies IPv6 along with everything", "0.0.0.0/0", "10.2.0.0/16", "2001:db8::1", false),
	Entry("denies the unspecified address", "127.0.0.0/8", "10.2.0.0/16", "0.0.0.0", false),
)
