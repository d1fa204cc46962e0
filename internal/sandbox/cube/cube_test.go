package cube_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/cube"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/faultproxy"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/standin"
)

func TestCube(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Cube")
}

var (
	ctx      = context.Background()
	server   *standin.Cube
	proxy    *faultproxy.Proxy
	provider *cube.Provider
	spec     sandbox.Spec
)

func use(release standin.Release) {
	BeforeEach(func() {
		server = standin.StartCube(GinkgoTB(), release)
		proxy = faultproxy.Start(GinkgoTB(), server.URL)
		provider = cube.New(cube.Config{APIURL: proxy.URL, ProxyURL: proxy.URL, APIKey: server.APIKey})
		spec = sandbox.Spec{
			Class: &v1alpha1.SandboxClass{Spec: v1alpha1.SandboxClassSpec{Template: "base", Lease: "10m"}},
			Tags:  sandbox.Tags{"session": "a"},
		}
	})
}

func create() sandbox.Sandbox {
	GinkgoHelper()
	box, err := provider.Create(ctx, spec)
	Expect(err).NotTo(HaveOccurred())
	return box
}

var _ = Describe("Cube", func() {
	use(standin.Later)

	It("locks a sandbox with a token that only its create returns, and trusts no deadline", func() {
		box := create()
		Expect(box).To(And(HaveField("Locked", true), HaveField("TrafficToken", Not(BeEmpty())), HaveField("EndAt", BeZero())))
		tokenless := And(HaveField("TrafficToken", ""), HaveField("Locked", false), HaveField("EndAt", BeZero()))
		Expect(provider.Get(ctx, box.ID)).To(tokenless)
		Expect(provider.Connect(ctx, box.ID, spec)).To(tokenless)
		Expect(provider.List(ctx, spec.Tags)).To(ConsistOf(tokenless))
	})

	It("pauses or deletes an expired sandbox, as the class says", func() {
		pausing := create()
		spec.Class.Spec.OnLeaseExpiry = v1alpha1.ExpiryDelete
		server.Local.Expire(create().ID)
		server.Local.Expire(pausing.ID)
		Expect(provider.List(ctx, nil)).To(ConsistOf(And(HaveField("ID", pausing.ID), HaveField("State", sandbox.Paused))))
	})

	DescribeTable("rejects an environment by the variable's name, without its value",
		func(name, value string) {
			spec.Env = map[string]string{name: value}
			Expect(provider.Create(ctx, spec)).Error().
				To(And(MatchError(sandbox.ErrRejected), MatchError(And(ContainSubstring(name), Not(ContainSubstring("s3cret"))))))
		},
		Entry("that is known to be refused", "PYTHONPATH", "s3cret"),
		Entry("that only the server refuses", "LD_AUDIT", "s3cret"),
		Entry("that is too long", "CERTIFICATE", strings.Repeat("s3cret", 700)),
	)

	It("does not blame a template that exists for a 500", func() {
		proxy.Inject(faultproxy.Create, faultproxy.Status(500), 1)
		Expect(provider.Create(ctx, spec)).Error().To(And(HaveOccurred(), Not(MatchError(sandbox.ErrRejected))))
	})

	It("takes a 429 for a rate limit, although it has no Retry-After", func() {
		proxy.Inject(faultproxy.Create, faultproxy.Status(429), 1)
		_, err := provider.Create(ctx, spec)
		Expect(errors.As(err, new(*sandbox.ThrottledError))).To(BeTrue())
	})

	It("renews by the other route when one is missing, and reports a fault of both", func() {
		id := create().ID
		proxy.Inject(faultproxy.Renew, faultproxy.Status(501), 1)
		Expect(provider.Renew(ctx, id, time.Hour)).To(Succeed())
		Expect(proxy.Calls(faultproxy.Renew)).To(ConsistOf(HaveField("Request", MatchJSON(`{"timeout": 3600}`))))
		proxy.Inject(faultproxy.Renew, faultproxy.Status(500), 2)
		Expect(provider.Renew(ctx, id, time.Hour)).NotTo(Succeed())
	})

	It("does not call a paused sandbox deleted until a get confirms it", func() {
		id := create().ID
		Expect(provider.Pause(ctx, id)).To(Succeed())
		proxy.Inject(faultproxy.Delete, faultproxy.Status(409), 1)
		proxy.Inject(faultproxy.Delete, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(204) }, 1)
		Expect(provider.Delete(ctx, id)).To(MatchError(ContainSubstring("still exists")))
		Expect(provider.Delete(ctx, id)).To(Succeed())
		Expect(server.Local.IDs()).To(BeEmpty())
	})
})

var _ = Describe("A Cube of May 2026", func() {
	use(standin.May)

	It("serves a sandbox through its whole life, with one create", func() {
		box := create()
		Expect(box.Locked).To(BeFalse())
		Expect(provider.Renew(ctx, box.ID, time.Minute)).To(Succeed())
		Expect(provider.Pause(ctx, box.ID)).To(Succeed())
		Expect(provider.Pause(ctx, box.ID)).To(Succeed())
		Expect(provider.Connect(ctx, box.ID, spec)).To(And(HaveField("State", sandbox.Running), HaveField("EndAt", BeZero())))
		Expect(envd.New(provider.Endpoint(box, envd.Port)).Run(ctx, envd.Script("echo up"))).To(HaveField("Stdout", []byte("up\n")))
		Expect(provider.List(ctx, spec.Tags)).To(HaveLen(1))

		Expect(provider.Pause(ctx, box.ID)).To(Succeed())
		Expect(provider.Delete(ctx, box.ID)).To(Succeed())
		Expect(server.Local.IDs()).To(BeEmpty())
		Expect(proxy.Count(faultproxy.Create)).To(Equal(1))
	})

	It("is understood when it says 500 for an unknown ID or template", func() {
		Expect(provider.Delete(ctx, "iunknown")).To(Succeed())
		Expect(provider.Renew(ctx, "iunknown", time.Minute)).To(And(HaveOccurred(), Not(MatchError(sandbox.ErrGone))))
		spec.Class.Spec.Template = "other"
		Expect(provider.Create(ctx, spec)).Error().To(MatchError(sandbox.ErrRejected))
	})
})
