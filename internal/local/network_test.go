package local_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/localtest"
)

func portOf(url string) string { return url[strings.LastIndex(url, ":")+1:] }

var _ = Describe("The proxy", func() {
	var server *localtest.Server
	BeforeEach(func() { server = localtest.Start(GinkgoTB()) })

	It("finds a sandbox by its host or by its headers, and checks its own token", func(ctx SpecContext) {
		b, other := create(server, nil), create(server, nil)
		byHost, byHeaders := b.Endpoint, b.Endpoint
		byHost.SandboxID, byHeaders.Host = "", ""
		for _, endpoint := range []envd.Endpoint{byHost, byHeaders} {
			Expect(envd.New(endpoint).Stat(ctx, "/workspace")).To(HaveField("IsDir", true))
			endpoint.AccessToken = other.AccessToken
			Expect(envd.New(endpoint).Stat(ctx, "/workspace")).Error().To(MatchError(envd.ErrUnauthorized))
		}
	})

	It("refuses half an address, the platform's routes and a loop", func(ctx SpecContext) {
		b := create(server, nil)
		Expect(get(server.URL+"/health", map[string]string{envd.HeaderSandboxID: b.SandboxID})).To(withStatus(400))
		Expect(get(server.URL+"/health", map[string]string{"Host": "70000-" + b.SandboxID + ".localhost"})).To(withStatus(400))
		Expect(b.Init(ctx, envd.Settings{})).To(MatchError(ContainSubstring("404")))
		Expect(get(server.URL, map[string]string{"Host": portOf(server.URL) + "-" + b.SandboxID + ".localhost"})).To(withStatus(508))
	})

	It("announces that it hangs up on an upload that was refused half way", func() {
		b := create(server, nil)
		req, err := http.NewRequest("POST", server.URL+"/files?path=/f", bytes.NewReader(make([]byte, 32<<20)))
		Expect(err).NotTo(HaveOccurred())
		req.Host = b.Host
		resp, err := http.DefaultClient.Do(req)
		Expect(err).NotTo(HaveOccurred())
		defer resp.Body.Close()
		Expect(resp).To(And(HaveHTTPStatus(401), HaveField("Close", true)))
	})

	It("reaches a port in a sandbox without a network, given the traffic token", Label(anyUser), func(ctx SpecContext) {
		b := create(server, object{"allow_internet_access": false, "network": object{"allowPublicTraffic": false}})
		headers := map[string]string{"Host": "6080-" + b.SandboxID + ".localhost"}
		fetch := func() reply { return get(server.URL, headers) }
		Expect(fetch()).To(withStatus(403))
		headers[envd.HeaderTrafficToken] = b.TrafficAccessToken
		Expect(fetch()).To(And(withStatus(502), HaveField("Body", ContainSubstring(`"port":6080`))))

		b.sh(ctx, `perl -MIO::Socket::INET -e "$1" >/dev/null 2>&1 &`, `
			$server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:6080", Listen => 1);
			while ($c = $server->accept) { 1 until <$c> eq "\r\n"; print $c "HTTP/1.0 200 OK\r\n\r\ninside"; close $c }`)
		Eventually(fetch).Should(HaveField("Body", "inside"))
	})
})

var _ = Describe("Egress", Label(anyUser), func() {
	var (
		server          *localtest.Server
		byIP, byName    string
		denyEverything  = []string{"0.0.0.0/0"}
		direct, tunnels = "--noproxy *", "--proxytunnel"
	)
	BeforeEach(func() {
		server = localtest.Start(GinkgoTB())
		outside := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/endless" {
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
			}
			fmt.Fprint(w, "outside")
		}))
		DeferCleanup(outside.Close)
		DeferCleanup(outside.CloseClientConnections)
		byIP, byName = outside.URL, "http://localhost:"+portOf(outside.URL)
	})
	curl := func(ctx context.Context, b box, options, url string) string {
		GinkgoHelper()
		return b.sh(ctx, `set -f; curl -sS $1 "$2" 2>&1; true`, options, url)
	}
	const proxied = "--noproxy nothing"

	It("is open by default, and cannot be restricted afterwards", func(ctx SpecContext) {
		b := create(server, nil)
		Expect(curl(ctx, b, direct, byIP)).To(Equal("outside"))
		Expect(b.call("PUT", "/network", object{"denyOut": denyEverything})).To(Equal(400))
		Expect(b.call("PUT", "/network", object{})).To(Equal(204))
		Expect(b.detail().Network.DenyOut).To(BeEmpty())
	})

	DescribeTable("is closed, also to a program that ignores the proxy",
		func(ctx SpecContext, fields object) {
			b := create(server, fields)
			Expect(curl(ctx, b, direct, byIP)).To(HavePrefix("curl: (7)"))
			Expect(curl(ctx, b, proxied, byIP)).To(ContainSubstring("egress rules"))
			Expect(curl(ctx, b, proxied+" "+tunnels, byName)).To(ContainSubstring("403"))
		},
		Entry("without internet access", object{"allow_internet_access": false}),
		Entry("with everything denied", object{"network": object{"denyOut": denyEverything}}),
		Entry("with that range denied", object{"network": object{"denyOut": []string{"127.0.0.0/8", "::1"}}}),
	)

	It("lets the listed names and addresses through, and follows a new list", func(ctx SpecContext) {
		b := create(server, object{"network": object{"denyOut": denyEverything, "allowOut": []string{"localhost"}}})
		Expect(curl(ctx, b, "", byName)).To(Equal("outside"))
		Expect(curl(ctx, b, tunnels, byName)).To(Equal("outside"))
		Expect(curl(ctx, b, proxied, byIP)).To(ContainSubstring("egress rules"))

		Expect(b.call("PUT", "/network", object{"denyOut": denyEverything, "allowOut": []string{"127.0.0.1/32"}})).To(Equal(204))
		Expect(b.detail().Network.AllowOut).To(ConsistOf("127.0.0.1/32"))
		Expect(curl(ctx, b, "", byIP)).To(Equal("outside"))
		Expect(curl(ctx, b, direct, byIP)).To(HavePrefix("curl: (7)"))
	})

	It("cuts open connections when the list changes", func(ctx SpecContext) {
		b := create(server, object{"network": object{"denyOut": denyEverything, "allowOut": []string{"127.0.0.1"}}})
		p, err := b.Start(ctx, envd.Script(`curl -sv --proxytunnel "$1/endless" 2>log`, byIP))
		Expect(err).NotTo(HaveOccurred())
		Eventually(func() string { return b.sh(ctx, `cat log; true`) }).Should(ContainSubstring("chunked"))
		Expect(b.call("PUT", "/network", object{"denyOut": denyEverything})).To(Equal(204))
		Expect(p.Wait(nil, nil)).To(BeNumerically(">", 0))
	})
})
