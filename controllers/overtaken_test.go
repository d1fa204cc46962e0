package controllers_test

import (
	"io"
	"net/http"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/faultproxy"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/localtest"
)

// heldBody passes nothing on while its lock is held.
type heldBody struct {
	io.ReadCloser
	lock *sync.RWMutex
}

func (b heldBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.lock.RLock()
	defer b.lock.RUnlock()
	return n, err
}

var _ = Describe("an operator whose watches are behind, as those of a deposed leader are", func() {
	var watches sync.RWMutex
	BeforeEach(func() {
		start(withAPIRequests(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			response, err := next.RoundTrip(r)
			if err == nil && r.URL.Query().Has("watch") {
				response.Body = heldBody{response.Body, &watches}
			}
			return response, err
		}))
	})

	// overtake holds the first request to a sandbox after begin, and lets it go once the operator has missed the change.
	overtake := func(begin, change func()) (catchUp func()) {
		arrived, changed := make(chan struct{}), make(chan struct{})
		letGo := sync.OnceFunc(func() { close(changed) })
		defer letGo()
		env.Proxy.Inject(faultproxy.Data, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			close(arrived)
			<-changed
			server.ServeHTTP(w, r)
		}, 1)
		begin()
		Eventually(arrived).Should(BeClosed())
		watches.Lock()
		catchUp = sync.OnceFunc(watches.Unlock)
		DeferCleanup(catchUp)
		change()
		letGo()
		awaitSyncs(8)
		return catchUp
	}

	It("does not stage a spec that a newer one has replaced", func() {
		session := awaitReady(newSession("chat", "{checkpoint: {disabled: true}, inputs: [{name: notes, text: first}]}"))
		catchUp := overtake(
			func() { patch(session, "spec: {inputs: [{name: notes, text: second}]}") },
			func() { patch(session, "spec: {inputs: [{name: notes, text: third}]}") },
		)
		Expect(shell(session, "cat /workspace/input/notes")).To(Equal("first"))
		catchUp()
		Expect(shell(awaitReady(session), "cat /workspace/input/notes")).To(Equal("third"))
	})

	It("does not lay a save over the work in a sandbox that another operator has restored", func() {
		session := awaitReady(newSession("chat", "checkpoint: {interval: 1h}"))
		shell(session, "printf saved >/workspace/plan")
		patch(session, "spec: {paused: true}")
		awaitResting(session, v1alpha1.ReasonPaused)
		patch(session, "spec: {paused: false}")
		awaitReady(session)

		inside := func(script string) string {
			return localtest.Shell(GinkgoTB(), env.Local.Client(session.Status.Sandbox.ID), script)
		}
		catchUp := overtake(func() { env.Local.Kill(session.Status.Sandbox.ID) }, func() {
			Eventually(func() int64 { return fresh(session).Status.Epoch }).Should(BeEquivalentTo(2))
			inside("printf newer >/workspace/plan")
			restored := client.RawPatch(types.MergePatchType, []byte(`{"status":{"sandbox":{"revision":"of another operator"}}}`))
			Expect(env.Client.Status().Patch(ctx, session, restored)).To(Succeed())
		})
		Expect(inside("cat /workspace/plan")).To(Equal("newer"))
		catchUp()
		Expect(shell(awaitReady(session), "cat /workspace/plan")).To(Equal("newer"))
	})
})
