package controllers_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/checkpoint"
)

// treeScript describes all of the work: each name, type, mode, link and content, and the times of files.
const treeScript = `cd /workspace; find . ~/ \( -name .sandbox -o -name input -o -name .cache \) -prune -o -type f -printf '%P %m %n %Ts ' -exec cksum {} \; -o -printf '%P %y %m %l\n' |
	sed "s|$HOME||" | sort`

func newSnapshot(name string, session *v1alpha1.SessionSandbox) *v1alpha1.SandboxSnapshot {
	GinkgoHelper()
	return create(&v1alpha1.SandboxSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name}, Spec: v1alpha1.SandboxSnapshotSpec{SessionName: session.Name}})
}

func takeSnapshot(name string, session *v1alpha1.SessionSandbox) *v1alpha1.SandboxSnapshot {
	GinkgoHelper()
	return awaitTaken(newSnapshot(name, session))
}

func awaitTaken(snapshot *v1alpha1.SandboxSnapshot) *v1alpha1.SandboxSnapshot {
	GinkgoHelper()
	awaitState(snapshot, kstatus.CurrentStatus, v1alpha1.ReasonSaved)
	return snapshot
}

func setRewind(session *v1alpha1.SessionSandbox, request string) {
	patch(session, fmt.Sprintf("metadata: {annotations: {%s: %q}}", v1alpha1.AnnotationRewind, request))
}

// askToRewind sets the annotation, and returns the operator's answer.
func askToRewind(session *v1alpha1.SessionSandbox, request string) *v1alpha1.Rewind {
	GinkgoHelper()
	setRewind(session, request)
	Eventually(func() *v1alpha1.Rewind { return fresh(session).Status.LastRewind }).Should(And(Not(BeNil()), HaveField("Request", request)))
	return session.Status.LastRewind
}

func rewind(session *v1alpha1.SessionSandbox, request string) *v1alpha1.Rewind {
	GinkgoHelper()
	Expect(askToRewind(session, request).Refusal).To(BeNil())
	return awaitReady(session).Status.LastRewind
}

func newFork(name, snapshot, spec string) *v1alpha1.SessionSandbox {
	GinkgoHelper()
	return newSession(name, fmt.Sprintf("from: {snapshotName: %s}\n%s", snapshot, spec))
}

var _ = Describe("A rewind", func() {
	ItOnEachProvider("puts back every kind of file in place, and can be undone", func() {
		start()
		chat := awaitReady(newSession("chat", `
checkpoint: {exclude: [vendor]}
inputs: [{name: old, text: old}]
workspaceFiles: [{name: seed, text: declared}]
services: [{name: web, script: "cat a >> /tmp/starts; exec sleep 300"}]`))
		shell(chat, `cd /workspace; echo one | tee a same gone ~/.rc; mkdir -p dir/empty vendor; echo x > dir/f; ln dir/f hard; ln -s a link; echo y > becomes-dir; chmod 700 dir`)
		then, inode := shell(chat, treeScript), shell(chat, "stat -c %i /workspace/same")
		takeSnapshot("first", chat)
		shell(chat, `cd /workspace; echo two | tee a ~/.rc vendor/kept new seed; rm -r gone dir link becomes-dir; mkdir -p becomes-dir/below; ln -s new dir; chmod 600 hard`)
		patch(chat, `spec: {inputs: [{name: new, text: new}], attachments: [{name: late, text: late}]}`)
		now := shell(awaitReady(chat), treeScript)

		done := rewind(chat, "first/1")
		Expect(shell(chat, "cd /workspace; cat vendor/kept input/new "+chat.Status.Attachments[0].Path+"; ls input/old 2>/dev/null; rm vendor/kept")).To(Equal("two\nnewlate"))
		Expect(shell(chat, treeScript)).To(Equal(then))
		Expect(shell(chat, "stat -c %i /workspace/same; echo two > /workspace/vendor/kept")).To(Equal(inode))
		Eventually(shell).WithArguments(chat, "cat /tmp/starts").Should(HaveSuffix("one\n"))
		Expect(chat.Status.Epoch).To(BeEquivalentTo(1))

		previous := awaitTaken(&v1alpha1.SandboxSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: done.Previous}})
		Expect(previous.Spec.TTLSeconds).To(HaveValue(BeEquivalentTo(24 * 60 * 60)))
		rewind(chat, done.Previous+"/undo")
		withoutVendor := func(tree string) []string {
			return slices.DeleteFunc(strings.Split(tree, "\n"), func(line string) bool { return strings.HasPrefix(line, "vendor/") })
		}
		Expect(withoutVendor(shell(chat, treeScript))).To(Equal(withoutVendor(now)))
	})

	It("happens once for a value, however often a manifest is applied, and is what a lost sandbox comes back with", func() {
		start(withClass("checkpoint: {interval: 1h}"))
		chat := awaitReady(newSession("chat", ""))
		shell(chat, "echo one > /workspace/a")
		takeSnapshot("first", chat)
		rewind(chat, "first/manifest")
		shell(chat, "echo two > /workspace/a")
		takeSnapshot("second", chat)
		shell(chat, "echo three > /workspace/a")
		rewind(chat, "second/by-hand")
		setRewind(chat, "first/manifest")
		sandboxes.Kill(chat.Status.Sandbox.ID)
		awaitEpoch(chat, 2)
		Expect(shell(chat, "cat /workspace/a")).To(Equal("two\n"))

		By("restoring the object from a backup that has no status")
		env.StopOperator()
		chat = restoreObject(dropObject(chat), false)
		env.StartOperator()
		awaitReady(chat)
		awaitSyncs(2)
		Expect(shell(chat, "cat /workspace/a")).To(Equal("two\n"))
	})

	It("is refused, and changes no file, for a snapshot that is missing, in another namespace or damaged", func() {
		start(withClass("checkpoint: {interval: 1h}"))
		chat := awaitReady(newSession("chat", ""))
		shell(chat, "head -c 100000 /dev/urandom > /workspace/a")
		packs := func() []string {
			found, err := filepath.Glob(filepath.Join(env.Store.Options().Location, "*", ns, "packs", "*"))
			Expect(found, err).NotTo(BeEmpty())
			return found
		}
		takeSnapshot("first", chat)
		damaged := packs()
		shell(chat, "echo two > /workspace/a")

		ns = newNamespace()
		other := awaitReady(newSession("chat", ""))
		Expect(askToRewind(other, "first/1").Refusal).To(HaveField("Reason", v1alpha1.ReasonSourceNotFound))
		Expect(awaitWaiting(other, v1alpha1.ReasonSourceNotFound)).To(ContainSubstring(`"first" does not exist`))
		Expect(available(other)).To(BeTrue())
		Expect(askToRewind(other, "../"+chat.Namespace+"/first").Refusal).To(HaveField("Reason", v1alpha1.ReasonSourceNotFound))
		awaitWaiting(newFork("fork", "first", ""), v1alpha1.ReasonSourceNotFound)
		patch(other, "metadata: {annotations: {"+v1alpha1.AnnotationRewind+": null}}")
		awaitReady(other)

		for _, pack := range damaged {
			content, err := os.ReadFile(pack)
			Expect(err).NotTo(HaveOccurred())
			content[len(content)/2]++
			Expect(os.WriteFile(pack, content, 0o600)).To(Succeed())
		}
		Expect(askToRewind(chat, "first/1").Refusal).To(And(Not(BeNil()), HaveField("Message", ContainSubstring("damaged"))))
		Eventually(func() bool { return available(fresh(chat)) }).Should(BeTrue())
		Expect(shell(chat, "cat /workspace/a")).To(Equal("two\n"))
	})

	It("works for a session that saves to its own bucket, or not at all", func() {
		start()
		storage := sharedStorage()
		storageSecret(storage)
		archived := awaitReady(newSession("archived", fmt.Sprintf("checkpoint: {s3: %s}", destination(storage, storage.NewBucket()))))
		for _, chat := range []*v1alpha1.SessionSandbox{archived, awaitReady(newSession("unsaved", "checkpoint: {disabled: true}"))} {
			shell(chat, "echo one > /workspace/a")
			takeSnapshot(chat.Name, chat)
			shell(chat, "echo two > /workspace/a")
			rewind(chat, chat.Name+"/1")
			Expect(shell(chat, "cat /workspace/a")).To(Equal("one\n"))
			Expect(shell(awaitReady(newFork(chat.Name+"-fork", chat.Name, "checkpoint: {disabled: true}")), "cat /workspace/a")).To(Equal("one\n"))
		}
		sandboxes.Kill(archived.Status.Sandbox.ID)
		awaitEpoch(archived, 2)
		Expect(shell(archived, "cd /workspace; cat a; echo three > a; ln a b")).To(Equal("one\n"))

		By("taking a snapshot of its archive")
		patch(archived, "spec: {paused: true}")
		awaitResting(archived, v1alpha1.ReasonPaused)
		takeSnapshot("paused", archived)
		Expect(shell(awaitReady(newFork("later", "paused", "")), "cd /workspace; cat b; stat -c %h a")).To(Equal("three\n2\n"))
	})
})

var _ = Describe("A snapshot", func() {
	It("of a released session is its last save, and wakes nothing", func() {
		start(withClass("idle: {timeout: 2s, action: Release}"))
		chat := awaitReady(newSession("chat", ""))
		shell(chat, "echo one > /workspace/a")
		awaitResting(chat, v1alpha1.ReasonReleased)
		Expect(takeSnapshot("first", chat).Status.Files).To(BeEquivalentTo(1))
		Expect(sandboxes.IDs()).To(BeEmpty())
		Expect(rewind(chat, "first/1").SnapshotName).To(Equal("first"))
	})

	It("is taken before a deletion or a rewind that follows it, also by a new operator", func() {
		start(withClass("checkpoint: {disabled: true}"))
		chat, doomed := awaitReady(newSession("chat", "")), awaitReady(newSession("doomed", ""))
		takeSnapshot("empty", chat)
		shell(chat, "echo mine > /workspace/a")
		shell(doomed, "echo mine > /workspace/a")
		env.StopOperator()
		snapshots := []*v1alpha1.SandboxSnapshot{newSnapshot("chat", chat), newSnapshot("doomed", doomed)}
		setRewind(chat, "empty/1")
		Expect(env.Client.Delete(ctx, doomed)).To(Succeed())
		env.StartOperator()
		for _, snapshot := range snapshots {
			Expect(awaitTaken(snapshot).Status.Files).To(BeEquivalentTo(1))
		}
	})

	It("is refused if it could not hold all of the work", func() {
		start(withClass("checkpoint: {interval: 1h}"))
		chat := awaitReady(newSession("chat", ""))
		shell(chat, "cd /workspace; echo mine > locked; chmod 0 locked")
		Expect(awaitStalled(newSnapshot("locked", chat), v1alpha1.ReasonCheckpointFailed)).To(ContainSubstring("/workspace/locked"))
		env.StopOperator()
		late := newSnapshot("late", chat)
		sandboxes.Kill(chat.Status.Sandbox.ID)
		env.StartOperator()
		awaitStalled(late, v1alpha1.ReasonSandboxLost)
	})

	It("is refused past the namespace's limit, until something is deleted", func() {
		start(withClass("{limits: {storeBytesPerNamespace: 1Mi}, checkpoint: {interval: 1h}}"))
		chat, large := awaitReady(newSession("chat", "")), awaitReady(newSession("large", ""))
		shell(large, "head -c 2000000 /dev/urandom > /workspace/a")
		first := takeSnapshot("first", large)
		Expect(first.Status.AddedBytes).To(BeNumerically(">", 2000000))
		Expect(awaitStalled(newSnapshot("second", chat), v1alpha1.ReasonQuotaExceeded)).To(ContainSubstring("limits.storeBytesPerNamespace"))
		shell(large, "echo > /workspace/a")
		rewind(large, "first/1")
		Expect(shell(large, "wc -c < /workspace/a")).To(Equal("2000000\n"))
		remove(large)
		remove(first)
		remove(&v1alpha1.SandboxSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: large.Status.LastRewind.Previous}})
		takeSnapshot("third", chat)
	})

	It("finds its root when it comes back from a backup, and is deleted after its time to live", func() {
		start()
		chat := awaitReady(newSession("chat", ""))
		backup := takeSnapshot("first", chat).DeepCopy()
		shell(chat, "echo later > /workspace/a")
		remove(backup.DeepCopy())
		restore := func(name string) *v1alpha1.SandboxSnapshot {
			return create(&v1alpha1.SandboxSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name, Annotations: backup.Annotations}, Spec: backup.Spec})
		}
		awaitStalled(restore("renamed"), v1alpha1.ReasonSourceNotFound)
		backup.Spec.TTLSeconds = new(int32(2))
		restored := awaitTaken(restore("first"))
		Expect(restored.Status.Key).To(Equal(backup.Status.Key))
		awaitGone(restored)
		Expect(env.Store.Sessions(ctx, ns)).To(ContainElement(And(HaveField("Owner", checkpoint.OwnerOfSnapshot(backup)), HaveField("DeletedAt", Not(BeZero())))))
	})
})

var _ = Describe("A fork", func() {
	It("has the work over its replayed setup, without the inputs that its spec lacks, and outlives its source", func() {
		start()
		var expired atomic.Bool
		url := serveHTTP(func(w http.ResponseWriter, _ *http.Request) {
			if expired.Load() {
				w.WriteHeader(http.StatusForbidden)
			}
			fmt.Fprint(w, "signed")
		})
		const shared = `setup: [{name: seed, script: "echo template > page; echo tool > /tmp/tool"}]
env: [{name: A, valueFrom: {secretKeyRef: {name: env, key: a}}}]
`
		secret := newSecret("env", map[string]string{"a": "1"})
		chat := awaitReady(newSession("chat", fmt.Sprintf(shared+"inputs: [{name: a, http: {url: %q}}, {name: b, text: b}]", url)))
		patch(secret, fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: %s, kind: SessionSandbox, name: chat, uid: %s}]}", v1alpha1.GroupVersion, chat.UID))
		shell(awaitReady(chat), "echo edited > /workspace/page")
		golden := takeSnapshot("golden", chat)
		remove(chat)
		expired.Store(true)

		env.StopOperator()
		fork := newFork("fork", "golden", fmt.Sprintf(shared+"inputs: [{name: a, http: {url: %q}}]", url))
		Expect(env.Client.Delete(ctx, golden)).To(Succeed())
		env.StartOperator()
		const check = "cd /workspace; cat page /tmp/tool input/*"
		Expect(shell(awaitReady(fork), check)).To(Equal("edited\ntool\nsigned"))
		Expect(fork.Status.LastReplacement).To(BeNil())
		Expect(fresh(&corev1.Secret{ObjectMeta: secret.ObjectMeta}).OwnerReferences).To(ContainElement(HaveField("UID", fork.UID)))
		awaitGone(golden)
		restart(fork)
		Expect(shell(fork, check)).To(Equal("edited\ntool\nsigned"))
	})

	It("starts a Pod from the snapshot of a local sandbox, which it waits for", onPods, func() {
		start()
		create(&v1alpha1.SandboxProvider{ObjectMeta: metav1.ObjectMeta{Name: "second"}, Spec: localProvider})
		class := fresh(defaultClass())
		class.ObjectMeta, class.Spec.ProviderRef.Name, class.Spec.Pod = metav1.ObjectMeta{Name: "local"}, "second", nil
		create(class)
		fork, chat := newFork("fork", "golden", ""), awaitReady(newSession("chat", "className: local"))
		awaitWaiting(fork, v1alpha1.ReasonSourceNotFound)
		Expect(sandboxes.IDs()).To(BeEmpty())
		shell(chat, "echo mine | tee /workspace/a ~/.rc")
		takeSnapshot("golden", chat)
		Expect(shell(awaitReady(fork), "cat /workspace/a ~/.rc")).To(Equal("mine\nmine\n"))
		Expect(sandboxes.IDs()).To(ConsistOf(fork.Status.Sandbox.ID))
	})
})
