package controllers_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/faultproxy"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/stack"
)

const notes = `inputs: [{name: notes, path: docs/notes.md, text: hello}]`

func serveHTTP(handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	DeferCleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// withAPIRequests passes each of the stack's requests to the API server through send.
func withAPIRequests(send func(r *http.Request, next http.RoundTripper) (*http.Response, error)) func(*stack.Options) {
	return func(o *stack.Options) {
		o.Config = rest.CopyConfig(o.Config)
		o.Config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) { return send(r, next) })
		})
	}
}

// countingWrites counts the requests that change something at the API server, Events aside.
func countingWrites(writes *atomic.Int64) func(*stack.Options) {
	return withAPIRequests(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method != http.MethodGet && !strings.Contains(r.URL.Path, "/events") {
			writes.Add(1)
		}
		return next.RoundTrip(r)
	})
}

var _ = Describe("a session", func() {
	ItOnEachProvider("gets a sandbox with its files, a binding in WeKnora's format and a connection Secret", func() {
		start(withClass(`env: [{name: A, value: class}, {name: B, value: class}]`))
		newSecret("model", map[string]string{"key": "sk-1\n"})
		create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "prompts"}, Data: map[string]string{"a.txt": "one"}})
		url := serveHTTP(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "remote") })
		session := awaitReady(newSession("chat", `
env: [{name: B, value: session}, {name: KEY, valueFrom: {secretKeyRef: {name: model, key: key}}}]
inputs:
- {name: notes, path: ./docs//notes.md, text: hello}
- {name: prompts, configMap: {name: prompts}}
- {name: remote, path: /workspace/input/r.txt, http: {url: "`+url+`"}}
workspaceFiles: [{name: seed, path: seed.bin, base64: "aGVs\nbG8="}]`))

		Expect(available(session)).To(BeTrue())
		Expect(session.Status.Epoch).To(BeEquivalentTo(1))
		Expect(sandboxes.IDs()).To(ConsistOf(session.Status.Sandbox.ID))
		Expect(session.Status.Inputs[0]).To(And(HaveField("Path", "/workspace/input/docs/notes.md"), HaveField("State", v1alpha1.EntryStaged),
			HaveField("SHA256", fmt.Sprintf("%x", sha256.Sum256([]byte("hello"))))))
		Expect(shell(session, `cd $SANDBOX_INPUT_DIR; cat docs/notes.md prompts/a.txt r.txt ../seed.bin; echo " $A $B $KEY."`)).
			To(Equal("hellooneremotehello class session sk-1.\n"))
		Expect(session.Status.BindingKey).To(Equal("weknora:sandbox:session:{weknora:1:" + ns + ".chat}:binding"))
		Expect(bindingOf(session)).To(And(
			HaveKeyWithValue("version", 1.0), HaveKeyWithValue("provider", sandboxes.providerType), HaveKeyWithValue("tenant_id", 1.0),
			HaveKeyWithValue("session_id", ns+".chat"), HaveKeyWithValue("sandbox_id", session.Status.Sandbox.ID),
			HaveKeyWithValue("template_id", "base"), HaveKeyWithValue("epoch", 1.0), HaveKeyWithValue("ready", true)))
		Expect(session.Status.ConnectionSecret).To(Equal("chat-sandbox"))
		Eventually(eventsOf(session)).Should(ConsistOf(HavePrefix("Ready: sandbox " + session.Status.Sandbox.ID)))
	})

	It("is replaced, with the same files and a higher epoch, when its sandbox expires", func() {
		start()
		session := awaitReady(newSession("chat", notes))
		first := session.Status.Sandbox.ID
		env.Local.Expire(first)

		awaitEpoch(session, 2)
		Expect(env.Local.IDs()).To(ConsistOf(And(Equal(session.Status.Sandbox.ID), Not(Equal(first)))))
		Expect(shell(session, "cat /workspace/input/docs/notes.md")).To(Equal("hello"))
		Expect(session.Status.LastReplacement.Reason).To(Equal(v1alpha1.ReasonSandboxLost))
		Expect(connectionOf(session)).To(HaveKeyWithValue("epoch", "2"))
		Expect(bindingOf(session)).To(HaveKeyWithValue("sandbox_id", session.Status.Sandbox.ID))
		Eventually(eventsOf(session)).Should(ContainElements(HavePrefix("SandboxLost: sandbox "+first+" was lost: "), HavePrefix("Replaced:")))
	})

	ItOnEachProvider("stalls on a loss with reprovision: Never, until that is changed", func() {
		start()
		session := awaitReady(newSession("chat", "reprovision: Never"))
		sandboxes.Kill(session.Status.Sandbox.ID)
		awaitStalled(session, v1alpha1.ReasonSandboxLost)
		Expect(session.Status.Sandbox.State).To(Equal(v1alpha1.SandboxLost))
		awaitSyncs(3)
		Expect(sandboxes.IDs()).To(BeEmpty())
		patch(session, "spec: {reprovision: Always}")
		awaitEpoch(session, 2)
	})

	It("costs no write, and no request of its own, while it is Ready, paused or Stalled, even over a restart", func() {
		var writes atomic.Int64
		start(countingWrites(&writes))
		awaitReady(newSession("ready", notes))
		awaitStalled(newSession("stalled", `inputs: [{name: x, path: ../x, text: x}]`), v1alpha1.ReasonPathNotAllowed)
		paused := awaitReady(newSession("paused", notes))
		patch(paused, "spec: {paused: true}")
		awaitResting(paused, v1alpha1.ReasonPaused)
		awaitSyncs(2)

		requests := func() int {
			return env.Proxy.Count(faultproxy.Control) - env.Proxy.Count(faultproxy.List) + env.Proxy.Count(faultproxy.Data)
		}
		writesBefore, requestsBefore := writes.Load(), requests()
		awaitSyncs(5)
		env.StopOperator()
		env.StartOperator()
		awaitSyncs(5)
		Expect(writes.Load()).To(Equal(writesBefore))
		env.StopOperator() // so that no list is half counted
		Expect(requests()).To(Equal(requestsBefore))
	})

	It("takes at most four writes to start", func() {
		var writes atomic.Int64
		start(countingWrites(&writes))
		awaitReady(defaultClass())
		awaitReady(defaultProvider())
		before := writes.Load()
		awaitReady(newSession("chat", notes))
		Expect(writes.Load() - before - 1).To(BeNumerically("<=", 4)) // one is the test's
	})

	It("keeps its status still while a failing input is tried again, and recovers when the source does", func() {
		start()
		var fetches atomic.Int64
		var fixed atomic.Bool
		url := serveHTTP(func(w http.ResponseWriter, _ *http.Request) {
			fetches.Add(1)
			fmt.Fprint(w, map[bool]string{true: "right", false: "wrong"}[fixed.Load()])
		})
		session := newSession("chat", fmt.Sprintf(`inputs: [{name: data, http: {url: "%s/d?signature=hush"}, sha256: "sha256:%X"}]`, url, sha256.Sum256([]byte("right"))))
		Expect(awaitStalled(session, v1alpha1.ReasonDigestMismatch)).To(And(ContainSubstring(`"data"`), Not(ContainSubstring("hush"))))
		version := session.ResourceVersion
		Eventually(fetches.Load).Should(BeNumerically(">=", fetches.Load()+2))
		Expect(fresh(session).ResourceVersion).To(Equal(version))

		fixed.Store(true)
		Expect(shell(awaitReady(session), "cat /workspace/input/data")).To(Equal("right"))
		Eventually(eventsOf(session)).Should(ContainElements(HavePrefix("DigestMismatch:"), HavePrefix("Ready:")))
		Eventually(operatorLog.Contents).Should(And(ContainSubstring(`"reason": "DigestMismatch"`), ContainSubstring(`"to": "Ready"`), ContainSubstring(`"operation": "create"`)))
		told := strings.Join(eventsOf(session)(), "\n") + string(operatorLog.Contents())
		Expect(told).NotTo(Or(ContainSubstring("hush"), ContainSubstring(connectionOf(session)["accessToken"]), ContainSubstring(env.Local.APIKey)))
	})

	It("is Ready for a new generation only once a slow input is staged, and drops an input that hangs when it leaves the spec", func() {
		start()
		release := make(chan struct{})
		url := serveHTTP(func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-map[string]chan struct{}{"/slow": release}[r.URL.Path]:
				fmt.Fprint(w, "slow")
			case <-r.Context().Done():
			}
		})
		session := awaitReady(newSession("chat", ""))
		patch(session, `spec: {inputs: [{name: a, http: {url: "`+url+`/never"}}]}`)
		awaitWaiting(session, v1alpha1.ReasonStaging)
		patch(session, `spec: {inputs: [{name: b, http: {url: "`+url+`/slow"}}]}`)
		awaitWaiting(session, v1alpha1.ReasonStaging)
		Expect(available(session)).To(BeFalse())
		close(release)
		Expect(shell(awaitReady(session), "ls /workspace/input")).To(Equal("b\n"))
	})

	It("becomes Ready with no edit when its class, ConfigMap and Secret come after it, and follows them", func() {
		start()
		session := newSession("chat", `{className: late, inputs: [{name: c, configMap: {name: c, key: k}}, {name: s, secret: {name: s, key: k}}]}`)
		awaitWaiting(session, v1alpha1.ReasonClassNotFound)
		create(&v1alpha1.SandboxClass{ObjectMeta: metav1.ObjectMeta{Name: "late"}, Spec: fresh(defaultClass()).Spec})
		awaitWaiting(session, v1alpha1.ReasonSourceNotFound)
		configMap := create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "c"}, Data: map[string]string{"k": "1"}})
		secret := create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "s"}, StringData: map[string]string{"k": "2"}})
		Expect(awaitStalled(session, v1alpha1.ReasonSourceNotAllowed)).To(ContainSubstring(v1alpha1.LabelAllowUse))
		patch(secret, `metadata: {labels: {sessionsandbox.dev/allow-use: "true"}}`)
		Expect(shell(awaitReady(session), "cat /workspace/input/[cs]")).To(Equal("12"))

		patch(configMap, `data: {k: "3"}`)
		Eventually(shell).WithArguments(session, "cat /workspace/input/[cs]").Should(Equal("32"))
	})

	It("does not keep fetching an optional entry that cannot come by itself", func() {
		start()
		var requests atomic.Int32
		url := serveHTTP(func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			fmt.Fprint(w, "other")
		})
		session := awaitReady(newSession("chat", fmt.Sprintf(`inputs: [{name: data, optional: true, sha256: %064x, http: {url: %q}}]`, 10, url)))
		Expect(session.Status.Inputs).To(ConsistOf(HaveField("Reason", v1alpha1.ReasonDigestMismatch)))
		awaitSyncs(2)
		Expect(requests.Load()).To(BeEquivalentTo(1))
		Expect(available(fresh(session))).To(BeTrue())
	})

	It("stays Ready with an attachment that cannot be had, tells of it, and stages it when it can", func() {
		start()
		var up atomic.Bool
		url := serveHTTP(func(w http.ResponseWriter, _ *http.Request) {
			if !up.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			fmt.Fprint(w, "picture")
		})
		session := awaitReady(newSession("chat", `attachments: [{name: a1, messageID: m1, fileName: "a b.png", http: {url: "`+url+`"}}]`))
		Expect(session.Status.Attachments).To(ConsistOf(HaveField("State", v1alpha1.EntrySkipped)))
		Eventually(eventsOf(session)).Should(ContainElement(HavePrefix(`Skipped: attachment "a1"`)))
		env.StopOperator()
		up.Store(true)
		env.StartOperator()
		Eventually(func() v1alpha1.EntryState { return fresh(session).Status.Attachments[0].State }).Should(Equal(v1alpha1.EntryStaged))
		Expect(shell(session, "cat /workspace/input/m1/*")).To(Equal("picture"))
	})

	ItOnEachProvider("works under names of 63, 64 and 253 characters", func() {
		start()
		for _, length := range []int{63, 64, 253} {
			session := awaitReady(newSession(strings.Repeat("n", length), notes))
			Expect(shell(session, "cat /workspace/input/docs/notes.md")).To(Equal("hello"))
		}
	})

	Describe("its connection Secret", func() {
		It("comes back when it is deleted or edited", func() {
			start()
			session := awaitReady(newSession("chat", ""))
			right := connectionOf(session)
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "chat-sandbox"}}
			patch(secret, `stringData: {url: "http://elsewhere"}`)
			Eventually(connectionOf).WithArguments(session).Should(Equal(right))
			Expect(env.Client.Delete(ctx, secret)).To(Succeed())
			Eventually(func() error { return env.Client.Get(ctx, client.ObjectKeyFromObject(secret), secret) }).Should(Succeed())
			Expect(connectionOf(session)).To(Equal(right))
		})

		It("never replaces one that somebody else made", func() {
			start()
			theirs := newSecret("chat-sandbox", map[string]string{"mine": "1"})
			version := theirs.ResourceVersion
			session := awaitReady(newSession("chat", ""))
			Expect(shell(session, "echo in")).To(Equal("in\n"))
			remove(session)
			Expect(fresh(theirs).ResourceVersion).To(Equal(version))
		})

		It("has a URL for each exposed port, and only the class's ports can be exposed", func() {
			start(withClass(`ports: [{name: browser, port: 6080}, {name: debug, port: 9229}]`))
			session := newSession("chat", "expose: [ssh]")
			Expect(awaitStalled(session, v1alpha1.ReasonUnsupported)).To(ContainSubstring(`"ssh"`))
			patch(session, "spec: {expose: [browser]}")
			Expect(connectionOf(awaitReady(session))).To(And(
				HaveKeyWithValue("port.browser", "http://6080-"+session.Status.Sandbox.ID+".localhost"),
				HaveKeyWithValue("trafficAccessToken", Not(BeEmpty())), Not(HaveKey("port.debug"))))
		})
	})
})
