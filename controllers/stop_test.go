package controllers_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/faultproxy"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/hangtest"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/s3test"
)

// journal appends to two files in turn, as fast as it can. In any one moment their lengths differ by one byte at most.
const journal = `cd /workspace; touch journal data; (while :; do printf . >>journal; printf . >>data; done) >/dev/null 2>&1 &`

var _ = Describe("A stop", Ordered, ContinueOnFailure, func() {
	var (
		storage *s3test.Server
		bucket  string
		chat    *v1alpha1.SessionSandbox
		// proxy stands between the operator and the bucket.
		proxy *hangtest.Server
	)
	BeforeAll(func() {
		storage = sharedStorage()
		bucket = storage.NewBucket()
	})
	// newChat makes a Ready session that has had its first save, and is saved again only when it stops.
	newChat := func() {
		proxy = hangtest.StartProxy(GinkgoTB(), storage.Endpoint)
		DeferCleanup(proxy.Release)
		chat = awaitReady(newSession("chat", fmt.Sprintf("checkpoint: {s3: {endpoint: %q, bucket: %s, secretRef: {name: storage}}, interval: 1h}", proxy.URL, bucket)))
		Eventually(func() any { return fresh(chat).Status.LastCheckpoint }).ShouldNot(BeNil())
	}
	// saved returns the files in the newest checkpoint.
	saved := func() map[string]string {
		keys := storage.Keys(bucket, ns+"/chat/")
		Expect(keys).NotTo(BeEmpty())
		unzipped, err := gzip.NewReader(bytes.NewReader(storage.Get(bucket, keys[len(keys)-1])))
		Expect(err).NotTo(HaveOccurred())
		files, archive := map[string]string{}, tar.NewReader(unzipped)
		for header, err := archive.Next(); err == nil; header, err = archive.Next() {
			content, _ := io.ReadAll(archive)
			files[strings.TrimPrefix(header.Name, "workspace/")] = string(content)
		}
		return files
	}
	journalLength := func() int {
		length, err := strconv.Atoi(strings.TrimSpace(shell(chat, "wc -c </workspace/journal")))
		Expect(err).NotTo(HaveOccurred())
		return length
	}
	expectJournalToGrow := func() {
		GinkgoHelper()
		Eventually(journalLength).Should(BeNumerically(">", journalLength()))
	}
	// beginHungRelease returns when an idle release has frozen a busy sandbox, and waits for the bucket.
	beginHungRelease := func() {
		GinkgoHelper()
		start()
		storageSecret(storage)
		newChat()
		shell(chat, journal)
		proxy.Hang(hangtest.Writes)
		patch(defaultClass(), "spec: {idle: {timeout: 3s, action: Release}}")
		Eventually(func() bool { return fresh(chat).Status.Sandbox.Frozen && proxy.Hanging() > 0 }).Should(BeTrue())
		Expect(chat.Status.Sandbox.Releasing).To(BeTrue())
		Expect(available(chat)).To(BeFalse())
		Consistently(journalLength, 300*time.Millisecond).Should(Equal(journalLength()))
	}

	It("saves one moment of a process that keeps writing, and thaws it at the resume", func() {
		start()
		storageSecret(storage)
		newChat()
		shell(chat, journal)
		expectJournalToGrow()
		patch(chat, "spec: {paused: true}")
		awaitResting(chat, v1alpha1.ReasonPaused)
		files := saved()
		Expect(files["journal"]).NotTo(BeEmpty())
		Expect(len(files["journal"]) - len(files["data"])).To(BeElementOf(0, 1))

		patch(chat, "spec: {paused: null}")
		Expect(awaitReady(chat).Status.Sandbox.Frozen).To(BeFalse())
		expectJournalToGrow()
	})

	DescribeTable("for idleness is cancelled, and the processes are thawed", func(cancel func()) {
		beginHungRelease()
		cancel()
		Eventually(func() bool { return available(fresh(chat)) }).Should(BeTrue())
		patch(defaultClass(), "spec: {idle: null}")
		expectJournalToGrow()
		Expect(chat.Status.Epoch).To(BeEquivalentTo(1))
	},
		Entry("by activity", func() { signalActivity(chat) }),
		Entry("by a run", func() { awaitSuccess(runScript("true")) }),
		Entry("by a restart of the operator", func() { env.StopOperator(); env.StartOperator() }),
	)

	It("saves again what an app with the sandbox's keys writes during the save", func() {
		beginHungRelease()
		shell(chat, "echo late > /workspace/late")
		proxy.Release()
		awaitResting(chat, v1alpha1.ReasonReleased)
		Expect(saved()).To(HaveKeyWithValue("late", "late\n"))
	})

	It("reports a sandbox that is lost during its last save as lost", func() {
		beginHungRelease()
		env.Local.Kill(chat.Status.Sandbox.ID)
		Eventually(func() *v1alpha1.Replacement { return fresh(chat).Status.LastReplacement }).Should(HaveField("Reason", v1alpha1.ReasonSandboxLost))
	})

	It("at maxAge pauses a sandbox that cannot be saved, and releases it once it can", func() {
		start()
		secret := storageSecret(storage)
		newChat()
		shell(chat, "echo precious > /workspace/work")
		setSecretKey(secret, "wrong")
		patch(defaultClass(), "spec: {maxAge: 1s}")
		Eventually(stateAtProvider).WithArguments(chat).Should(Equal("paused"))
		Expect(awaitWaiting(chat, v1alpha1.ReasonCheckpointFailed)).To(And(ContainSubstring("maxAge"), ContainSubstring("check secretRef")))

		setSecretKey(secret, storage.SecretKey)
		awaitResting(chat, v1alpha1.ReasonMaxAgeReached)
		Expect(env.Local.IDs()).To(BeEmpty())
		Expect(saved()).To(HaveKeyWithValue("work", "precious\n"))
	})

	It("by deletion saves the work", func() {
		start()
		storageSecret(storage)
		newChat()
		shell(chat, "echo last > /workspace/work")
		remove(chat)
		Expect(saved()).To(HaveKeyWithValue("work", "last\n"))
		Expect(eventsOf(chat)()).NotTo(ContainElement(HavePrefix(v1alpha1.EventWorkNotSaved)))
	})

	It("by deletion goes ahead with a warning if the save fails", func() {
		start()
		secret := storageSecret(storage)
		newChat()
		remove(secret)
		remove(chat)
		Eventually(eventsOf(chat)).Should(ContainElement(And(HavePrefix(v1alpha1.EventWorkNotSaved), ContainSubstring(`"storage"`))))
	})

	It("does not keep a new egress rule from a paused sandbox", func() {
		start(withClass("{egress: {mode: Restricted, allow: [127.0.0.1]}, onLeaseExpiry: Pause}"))
		fetch := "curl -sf --noproxy '' -m 10 " + serveHTTP(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "reached") }) + " || printf refused"
		chat = awaitReady(newSession("chat", ""))
		Expect(shell(chat, fetch)).To(Equal("reached"))
		patch(chat, "spec: {paused: true}")
		awaitResting(chat, v1alpha1.ReasonPaused)
		patch(defaultClass(), "spec: {egress: {allow: null}}")
		Eventually(env.Proxy.Count).WithArguments(faultproxy.Pause).Should(Equal(2))
		awaitResting(chat, v1alpha1.ReasonPaused)

		env.StopOperator()
		Expect(shell(chat, fetch)).To(Equal("refused"), "traffic resumes it, with no operator to restrict it then")
	})
})
