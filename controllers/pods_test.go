package controllers_test

import (
	"fmt"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/controllers/operator"
	"github.com/sessionsandbox/sessionsandbox/internal/metrics"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/faultproxy"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/kubelet"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/stack"
)

// backend is what runs a spec's sandboxes: sandbox-local, or the stand-in kubelet.
type backend struct {
	// providerType is the provider's name in bindings.
	providerType string
	IDs          func() []string
	Kill         func(id string)
	// lists counts the operator's lists of sandboxes.
	lists func() int
}

var (
	agentProgram string
	sandboxes    backend
	// node is set in a spec on Pods.
	node *kubelet.Kubelet
	// localProvider is then the spec that a provider for sandbox-local would have.
	localProvider v1alpha1.SandboxProviderSpec
)

// onPods, as a decorator of a spec or a container, makes start use the Pod provider.
var onPods = Label("pods")

// ItOnEachProvider adds a spec that does not depend on the provider: once on sandbox-local, and once on Pods.
// The spec must use sandboxes, and not env.Local or env.Proxy.
func ItOnEachProvider(text string, body func()) {
	It(text, Offset(1), body)
	It(text+", on Pods", Offset(1), onPods, body)
}

// startStack starts the stack with the provider that the current spec asks for.
func startStack(options stack.Options) *stack.Stack {
	GinkgoHelper()
	if pods, _ := CurrentSpecReport().MatchesLabelFilter(onPods[0]); !pods {
		s := stack.Start(GinkgoTB(), options)
		sandboxes = backend{"e2b", s.Local.IDs, func(id string) { s.Local.Kill(id) }, func() int { return s.Proxy.Count(faultproxy.List) }}
		return s
	}
	node = kubelet.Start(GinkgoTB(), apiServer.Config, agentProgram)
	// Clean-ups run in reverse order, so the stack has deleted every session before this one.
	DeferCleanup(func() { Expect(node.IDs()).To(BeEmpty(), "Pods have leaked") })
	options.Provider = before(options.Provider, func(spec *v1alpha1.SandboxProviderSpec) {
		localProvider = *spec.DeepCopy()
		spec.E2B, spec.Kubernetes = nil, &v1alpha1.KubernetesProvider{Namespace: node.Namespace}
	})
	// The stand-in kubelet enforces no NetworkPolicies.
	options.Class = before(options.Class, func(spec *v1alpha1.SandboxClassSpec) { spec.Pod = &v1alpha1.PodSettings{AllowUnisolated: true} })
	options.Operator = before(options.Operator, func(o *operator.Options) { o.AgentImage = "agent" })
	sandboxes = backend{"kubernetes", node.IDs, node.EvictSuddenly, measuredLists}
	return stack.Start(GinkgoTB(), options)
}

// before returns a function that calls first, and then change if that is set.
func before[O any](change, first func(*O)) func(*O) {
	return func(options *O) {
		first(options)
		if change != nil {
			change(options)
		}
	}
}

// measuredLists reads the operator's own metric, because the Pod provider answers a list from its cache.
func measuredLists() (count int) {
	families, err := metrics.Registry.Gather()
	Expect(err).NotTo(HaveOccurred())
	for _, family := range families {
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				if family.GetName() == "sessionsandbox_provider_request_duration_seconds" && label.GetValue() == "list" {
					count += int(series.GetHistogram().GetSampleCount())
				}
			}
		}
	}
	return count
}

var _ = Describe("A session on Pods", onPods, func() {
	It("gets a warm Pod, which the pool replaces", func() {
		start(withClass("warmPool: {size: 1}"))
		Eventually(func() int32 { return fresh(defaultClass()).Status.WarmSandboxes }).Should(BeEquivalentTo(1))
		warm := sandboxes.IDs()
		session := awaitReady(newSession("chat", "env: [{name: A, value: session}]"))
		Expect(warm).To(ConsistOf(session.Status.Sandbox.ID))
		Expect(shell(session, "echo $A")).To(Equal("session\n"))
		Eventually(sandboxes.IDs).Should(HaveLen(2))
		patch(defaultClass(), "spec: {warmPool: null}")
		Eventually(sandboxes.IDs).Should(Equal(warm))
	})

	It("gets another Pod when somebody deletes its own", func() {
		start()
		session := awaitReady(newSession("chat", notes))
		pod := &corev1.Pod{}
		Expect(env.Client.Get(ctx, client.ObjectKey{Namespace: fresh(defaultProvider()).Spec.Kubernetes.Namespace, Name: session.Status.Sandbox.ID}, pod)).To(Succeed())
		remove(pod)
		awaitEpoch(session, 2)
		Expect(shell(session, "cat /workspace/input/docs/notes.md")).To(Equal("hello"))
	})

	It("is frozen and kept at maxAge while its bucket refuses, also over a restart, and is released once it is saved", func() {
		storage := sharedStorage()
		bucket := storage.NewBucket()
		start()
		secret := storageSecret(storage)
		session := awaitReady(newSession("chat", fmt.Sprintf("checkpoint: {s3: %s, interval: 1h}", destination(storage, bucket))))
		pid, err := strconv.Atoi(strings.TrimSpace(shell(session, "echo precious > /workspace/work; sleep 300 >/dev/null 2>&1 & echo $!")))
		Expect(err).NotTo(HaveOccurred())
		setSecretKey(secret, "wrong")
		patch(defaultClass(), "spec: {maxAge: 1s}")
		awaitWaiting(session, v1alpha1.ReasonCheckpointFailed)

		env.StopOperator()
		Expect(shell(session, fmt.Sprintf("grep State: /proc/%d/status; cat /workspace/work", pid))).To(Equal("State:\tT (stopped)\nprecious\n"))
		env.StartOperator()
		awaitSyncs(3)
		Expect(fresh(session).Status.Sandbox.Frozen).To(BeTrue())
		Expect(available(session)).To(BeFalse())
		Expect(sandboxes.IDs()).To(ConsistOf(session.Status.Sandbox.ID))

		setSecretKey(secret, storage.SecretKey)
		awaitResting(session, v1alpha1.ReasonMaxAgeReached)
		Expect(sandboxes.IDs()).To(BeEmpty())
		Expect(storage.Keys(bucket, "p/")).To(ContainElement(session.Status.LastCheckpoint.Key))
	})
})
