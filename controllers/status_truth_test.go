package controllers_test

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/condition"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/faultproxy"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/kubelet"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/stack"
	sandboxclient "github.com/sessionsandbox/sessionsandbox/pkg/client"
)

// handleOn returns the Go client's handle on a session.
func handleOn(session *v1alpha1.SessionSandbox) *sandboxclient.Session {
	GinkgoHelper()
	c, err := sandboxclient.New(env.Config, sandboxclient.Options{WaitLimit: 45 * time.Second})
	Expect(err).NotTo(HaveOccurred())
	return c.Session(session.Namespace, session.Name)
}

var _ = Describe("A session's status", func() {
	It("is not Available while the data plane is down, also for sessions that were not using it", func() {
		start()
		const quiet = "checkpoint: {disabled: true}"
		sessions := []*v1alpha1.SessionSandbox{newSession("chat", quiet), newSession("b", quiet), newSession("c", quiet), newSession("d", quiet)}
		for _, session := range sessions {
			awaitReady(session)
		}
		healthy := env.Proxy.Count(faultproxy.Data)
		awaitSyncs(3)
		Expect(env.Proxy.Count(faultproxy.Data)).To(Equal(healthy), "healthy sessions are polled")

		env.Proxy.Inject(faultproxy.Data, faultproxy.Status(http.StatusBadGateway), faultproxy.Forever)
		run := runScript("echo back")
		for _, session := range sessions {
			Expect(awaitWaiting(session, v1alpha1.ReasonSandboxUnavailable)).To(ContainSubstring("does not answer"))
			Expect(available(session)).To(BeFalse())
		}
		env.StopOperator()
		env.StartOperator()
		awaitSyncs(2)
		Expect(available(fresh(sessions[1]))).To(BeFalse())

		env.Proxy.Heal()
		for _, session := range sessions {
			awaitEpoch(session, 1)
		}
		Expect(awaitSuccess(run).Stdout).To(Equal("back\n"))
	})

	It("shows a Pod that cannot be pulled as Starting, and its successor as no loss", onPods, func() {
		start(withClass("template: " + kubelet.MissingImage))
		chat := newSession("chat", "reprovision: Never")
		Expect(awaitWaiting(chat, v1alpha1.ReasonSandboxUnavailable)).To(ContainSubstring("ImagePullBackOff"))
		Expect(chat.Status.Sandbox.State).To(Equal(v1alpha1.SandboxStarting))

		patch(defaultClass(), "spec: {template: base}")
		Expect(awaitReady(chat).Status).To(And(HaveField("Epoch", int64(1)), HaveField("LastReplacement", BeNil())))
		Expect(bindingOf(chat)).To(HaveKeyWithValue("epoch", 1.0))
		Expect(eventsOf(chat)()).NotTo(ContainElement(HavePrefix(v1alpha1.ReasonSandboxLost)))
		Eventually(sandboxes.IDs).Should(ConsistOf(chat.Status.Sandbox.ID))
	})

	It("and its class's say that the cluster isolates no Pod, until the class allows that", onPods, func() {
		start(withClass("pod: {allowUnisolated: false}"))
		chat := newSession("chat", "{}")
		for _, object := range []client.Object{chat, defaultClass()} {
			Expect(awaitStalled(object, v1alpha1.ReasonNotIsolated)).To(And(ContainSubstring("NetworkPolicies"), ContainSubstring("pod.allowUnisolated")))
		}
		Expect(chat.Status.ConnectionSecret).To(BeEmpty())
		patch(defaultClass(), "spec: {pod: {allowUnisolated: true}}")
		awaitEpoch(chat, 1)
		awaitReady(defaultClass())
	})

	It("and its class's name what keeps Pods from starting", onPods, func() {
		start(withClass("pod: {runtimeClassName: gvisor}"))
		Expect(awaitStalled(defaultClass(), v1alpha1.ReasonPodRefused)).To(ContainSubstring("gvisor"))
		chat := newSession("chat", "{}")
		Expect(awaitStalled(chat, v1alpha1.ReasonPodRefused)).To(ContainSubstring("gvisor"))
		remove(chat)
		patch(defaultClass(), fmt.Sprintf("spec: {template: %q, warmPool: {size: 1}, pod: {runtimeClassName: null}}", kubelet.MissingImage))
		Expect(awaitWaiting(defaultClass(), v1alpha1.ReasonWarmPoolUnavailable)).To(ContainSubstring("ImagePullBackOff"))
		patch(defaultClass(), "spec: {warmPool: null}")
		Eventually(sandboxes.IDs).Should(BeEmpty())
	})

	It("names a quota on Secrets", func() {
		start()
		none := corev1.ResourceList{corev1.ResourceSecrets: resource.MustParse("0")}
		quota := create(&corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "tight"}, Spec: corev1.ResourceQuotaSpec{Hard: none}})
		quota.Status = corev1.ResourceQuotaStatus{Hard: none, Used: none}
		Expect(env.Client.Status().Update(ctx, quota)).To(Succeed())
		Eventually(func() error {
			return env.Client.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "any"}}, client.DryRunAll)
		}).Should(MatchError(ContainSubstring("exceeded quota")))
		chat := newSession("chat", "{}")
		Expect(awaitWaiting(chat, v1alpha1.ReasonQuotaExceeded)).To(ContainSubstring("tight"))
		remove(quota)
		awaitReady(chat)
	})

	It("tells at once of a bucket with a wrong key, and a loss then starts afresh", func() {
		storage := sharedStorage()
		start()
		setSecretKey(storageSecret(storage), "wrong")
		chat := newSession("chat", fmt.Sprintf("checkpoint: {s3: %s, interval: 24h}", destination(storage, storage.NewBucket())))
		Eventually(func() string { return condition.Get(fresh(chat).Status.Status, v1alpha1.ConditionCheckpointed).Message }).Should(ContainSubstring("check secretRef"))
		sandboxes.Kill(chat.Status.Sandbox.ID)
		awaitEpoch(chat, 2)
		Expect(chat.Status.LastReplacement.Message).To(ContainSubstring("had not been saved"))
	})

	It("still shows a failed step while it is paused", func() {
		start()
		chat := newSession("chat", "setup: [{name: deps, script: exit 3}]")
		awaitStalled(chat, v1alpha1.ReasonSetupFailed)
		Expect(handleOn(chat).Pause(ctx)).To(Succeed())
		Expect(awaitStalled(chat, v1alpha1.ReasonSetupFailed)).To(ContainSubstring(`"deps"`))
		Expect(chat.Status.Sandbox.State).To(Equal(v1alpha1.SandboxPaused))
	})

	It("has an Event when the sandbox resumes without a staged file", func() {
		start()
		chat := awaitReady(newSession("chat", notes))
		shell(chat, "rm -f /workspace/input/docs/notes.md")
		Expect(handleOn(chat).Pause(ctx)).To(Succeed())
		Expect(handleOn(chat).Resume(ctx)).To(Succeed())
		Eventually(eventsOf(chat)).Should(ContainElement(And(HavePrefix(v1alpha1.EventRestaged), ContainSubstring(`input "notes"`))))
	})

	It("names the step that runs in a replacement, whose output can be read before any app is sent there", func() {
		start()
		chat := awaitReady(newSession("chat", "{}"))
		first := chat.Status.Sandbox.ID
		shell(chat, "touch /tmp/go")
		patch(chat, `spec: {setup: [{name: deps, script: 'echo waiting; until [ -e /tmp/go ]; do sleep 0.05; done'}]}`)
		awaitReady(chat)
		askToRestart(chat)
		Eventually(awaitWaiting).WithArguments(chat, v1alpha1.ReasonSettingUp).Should(ContainSubstring(`"deps"`))
		Eventually(func() (string, error) {
			var out strings.Builder
			err := handleOn(chat).SetupLogs(ctx, "deps", &out, &out, false)
			return out.String(), err
		}).Should(Equal("waiting\n"))
		Expect(connectionOf(chat)).To(HaveKeyWithValue("sandboxID", first))

		Expect(handleOn(chat).Force().Output(ctx, "touch", "/tmp/go")).Error().To(Succeed())
		awaitEpoch(chat, 2)
		Expect(connectionOf(chat)).NotTo(HaveKeyWithValue("sandboxID", first))
	})

	It("refuses a spec that leaves no room for it, and lets entries be removed", func() {
		start()
		chat := awaitReady(newSession("chat", "{}"))
		for _, source := range []v1alpha1.Source{{HTTP: &v1alpha1.HTTPSource{URL: "http://127.0.0.1:1/?" + strings.Repeat("s", 1300)}}, {Text: new(strings.Repeat("x", 1150))}} {
			before := fresh(chat).DeepCopy()
			for i := range 1000 {
				chat.Spec.Attachments = append(chat.Spec.Attachments, v1alpha1.Attachment{Name: fmt.Sprint("a", i), Source: source})
			}
			Expect(env.Client.Patch(ctx, chat, client.MergeFrom(before))).To(Succeed())
			Expect(awaitStalled(chat, v1alpha1.ReasonInputTooLarge)).To(ContainSubstring("limit is 1280 KiB"))
			patch(chat, "spec: {attachments: null}")
			chat.Spec.Attachments = nil
			awaitEpoch(chat, 1)
		}
	})
})

var _ = Describe("A provider that is deleted while its service is down", func() {
	It("is held until one sweep has succeeded", func() {
		start(withProvider("orphans: {gracePeriod: 1h}"))
		awaitReady(defaultProvider())
		env.Local.Create(map[string]any{"metadata": sandbox.Tags{sandbox.TagInstallation: stack.Installation, sandbox.TagOwner: "nobody", sandbox.TagTenant: "1", sandbox.TagSession: "left"}})
		env.Proxy.Inject(faultproxy.Control, faultproxy.Status(http.StatusServiceUnavailable), faultproxy.Forever)
		Expect(env.Client.Delete(ctx, defaultProvider())).To(Succeed())
		Eventually(func() string {
			return condition.Get(fresh(defaultProvider()).Status.Status, v1alpha1.ConditionReady).Message
		}).Should(ContainSubstring("until one sweep has succeeded"))

		env.Proxy.Heal()
		awaitGone(defaultProvider())
		Expect(sandboxes.IDs()).To(BeEmpty())
	})
})
