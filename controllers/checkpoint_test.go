package controllers_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/minio/minio-go/v7"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/s3test"
)

// storageSecret creates the Secret "storage", which opens the server's buckets.
func storageSecret(storage *s3test.Server) *corev1.Secret {
	return newSecret("storage", map[string]string{"AWS_ACCESS_KEY_ID": storage.AccessKey, "AWS_SECRET_ACCESS_KEY": storage.SecretKey})
}

func setSecretKey(secret *corev1.Secret, key string) {
	patch(secret, fmt.Sprintf("stringData: {AWS_SECRET_ACCESS_KEY: %s}", key))
}

func destination(storage *s3test.Server, bucket string) string {
	return fmt.Sprintf("{endpoint: %q, bucket: %s, prefix: p, secretRef: {name: storage}}", storage.Endpoint, bucket)
}

var _ = Describe("A session with a checkpoint", Ordered, ContinueOnFailure, func() {
	var (
		storage *s3test.Server
		bucket  string
		chat    *v1alpha1.SessionSandbox
	)
	BeforeAll(func() {
		storage = sharedStorage()
		bucket = storage.NewBucket()
	})
	checkpointed := func(interval, rest string) {
		chat = newSession("chat", fmt.Sprintf("checkpoint: {s3: %s, interval: %s, exclude: [vendor]}\n%s", destination(storage, bucket), interval, rest))
	}
	keys := func() []string { return storage.Keys(bucket, fmt.Sprintf("p/%s/chat/%s/", ns, chat.UID)) }
	// newest returns the names and contents in the checkpoint that status names.
	newest := func() string {
		last := fresh(chat).Status.LastCheckpoint
		if last == nil {
			return ""
		}
		return gunzip(storage.Get(bucket, last.Key))
	}
	saveFailure := func() string {
		if meta.IsStatusConditionFalse(fresh(chat).Status.Conditions, v1alpha1.ConditionCheckpointed) {
			return meta.FindStatusCondition(chat.Status.Conditions, v1alpha1.ConditionCheckpointed).Message
		}
		return ""
	}

	ItOnEachProvider("has a run's edits of a repository, and its attachments, in the replacement of a killed sandbox", func() {
		start(withClass("workspace: {attachmentsDir: /user/uploads}"))
		storageSecret(storage)
		newSecret("token", map[string]string{"k": "private-token"})
		uploads := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "uploaded\n") }))
		defer uploads.Close()
		repo := serveRepository(map[string]string{"edit": "seed\n", "delete": "seed\n", "keep": "seed\n", "vendor/lib": "seed\n"})
		checkpointed("1s", fmt.Sprintf(`
inputs: [{name: data, path: data, text: "declared-input\n"}]
attachments: [{name: a, messageID: m1, fileName: a.txt, http: {url: %q}}]
workspaceFiles:
- {name: repo, path: repo, git: {url: %q, keepGitDir: true}}
- {name: token, path: .env, secret: {name: token, key: k}}
setup: [{name: count, script: "echo setup >> /tmp/setups"}]`, uploads.URL, repo))
		awaitSuccess(runScript(`set -e; cd repo; echo edited > edit; chmod 750 edit; rm delete; ln -s edit link
			git -c user.name=a -c user.email=a@example.com commit -qam work; echo last > the-last-file`))
		Eventually(newest).Should(ContainSubstring("the-last-file"))
		Expect(newest()).To(And(ContainSubstring("declared-input"), Not(ContainSubstring("private-token"))))
		// The user's git configuration names a file there, by its absolute path. The archive's entries have no leading slash.
		Expect(newest()).NotTo(MatchRegexp(`\x00workspace/\.sandbox`))

		const describe = `cd /workspace/repo; stat -c '%N %a' *; cat edit keep vendor/lib ../input/data /user/uploads/m1/a.txt ../.env /tmp/setups
			git log --format=%s; git --no-optional-locks status --short`
		before, key := shell(chat, describe), chat.Status.LastCheckpoint.Key
		Expect(before).To(And(ContainSubstring("'edit' 750"), ContainSubstring("'link' -> 'edit'"), Not(ContainSubstring("delete"))))
		uploads.Close()
		sandboxes.Kill(chat.Status.Sandbox.ID)
		awaitEpoch(chat, 2)
		Expect(shell(chat, describe)).To(Equal(before))
		Expect(chat.Status.LastReplacement.RestoredFrom).To(Equal(key))
		Expect(chat.Status.Attachments).To(ConsistOf(HaveField("State", v1alpha1.EntryStaged)))

		By("not restoring again, though the agent erases the operator's files and the operator restarts")
		env.StopOperator()
		shell(chat, "cd /workspace; rm -rf .sandbox; echo newer > repo/the-last-file")
		env.StartOperator()
		Eventually(newest).Should(ContainSubstring("newer\n"))
		Expect(newest()).NotTo(ContainSubstring("private-token"))
	})

	It("is still saved with a fault in its spec, and while Redis is down", func() {
		start()
		storageSecret(storage)
		checkpointed("1s", "")
		patch(awaitReady(chat), "spec: {expose: [nonesuch]}")
		awaitStalled(chat, v1alpha1.ReasonUnsupported)
		shell(chat, "echo while-stalled > /workspace/work")
		Eventually(newest).Should(ContainSubstring("while-stalled"))
		redis.Stop()
		awaitWaiting(chat, v1alpha1.ReasonBindingStoreUnavailable)
		shell(chat, "echo without-redis > /workspace/work")
		Eventually(newest).Should(ContainSubstring("without-redis"))
		redis.Restart()
	})

	It("is saved before a pause, and its status then stands still", func() {
		start()
		storageSecret(storage)
		checkpointed("1h", "")
		shell(awaitReady(chat), "echo before-the-pause > /workspace/work")
		patch(chat, "spec: {paused: true}")
		awaitResting(chat, v1alpha1.ReasonPaused)
		version := chat.ResourceVersion
		Expect(newest()).To(ContainSubstring("before-the-pause"))
		awaitSyncs(2)
		Expect(fresh(chat).ResourceVersion).To(Equal(version))
	})

	ItOnEachProvider("is not released while its save fails, and has its work back at the next run", func() {
		start(withClass("idle: {timeout: 1s, action: Release}"))
		secret := storageSecret(storage)
		setSecretKey(secret, "wrong")
		checkpointed("1h", "")
		awaitSuccess(runScript("echo precious > work"))
		Eventually(saveFailure).Should(ContainSubstring("check secretRef"))
		awaitSyncs(3)
		Expect(shell(awaitReady(chat), "cat /workspace/work")).To(Equal("precious\n"))

		setSecretKey(secret, storage.SecretKey)
		awaitResting(chat, v1alpha1.ReasonReleased)
		Expect(sandboxes.IDs()).To(BeEmpty())
		Expect(awaitSuccess(runScript("cat work"))).To(And(HaveField("Stdout", "precious\n"), HaveField("Epoch", int64(2))))
	})

	It("carries the work over when the bucket is added or removed, also while it is released", func() {
		start(withClass("idle: {timeout: 1s, action: Release}"))
		storageSecret(storage)
		chat = newSession("chat", "")
		for i, change := range []string{"{s3: " + destination(storage, bucket) + "}", "null", "{s3: " + destination(storage, bucket) + "}"} {
			awaitSuccess(runScript(fmt.Sprintf("printf %d >> work", i)))
			awaitResting(chat, v1alpha1.ReasonReleased)
			Expect(chat.Status.LastCheckpoint.S3 != nil).To(Equal(i == 1))
			patch(chat, "spec: {checkpoint: "+change+"}")
		}
		Expect(awaitSuccess(runScript("cat work")).Stdout).To(Equal("012"))
	})

	It("reports a failed restore, and saves nothing over it", func() {
		start()
		storageSecret(storage)
		checkpointed("1s", "")
		for _, work := range []string{"older-work", "newer-work"} {
			shell(awaitReady(chat), "echo "+work+" > /tmp/work; mv /tmp/work /workspace")
			Eventually(newest).Should(ContainSubstring(work))
		}
		key, stored := chat.Status.LastCheckpoint.Key, keys()
		storage.Put(bucket, key, []byte(strings.Repeat("damaged", 10)))
		env.Local.Kill(chat.Status.Sandbox.ID)
		Expect(awaitWaiting(chat, v1alpha1.ReasonRestoreFailed)).To(ContainSubstring(key))

		env.StopOperator()
		env.StartOperator()
		patch(chat, "spec: {paused: true}")
		awaitResting(chat, v1alpha1.ReasonPaused)
		patch(chat, "spec: {paused: null}")
		awaitWaiting(chat, v1alpha1.ReasonRestoreFailed)
		Expect(keys()).To(Equal(stored))

		Expect(storage.Client.RemoveObject(ctx, bucket, key, minio.RemoveObjectOptions{})).To(Succeed())
		awaitEpoch(chat, 2)
		Expect(shell(chat, "cat /workspace/work")).To(Equal("older-work\n"))
		Expect(chat.Status.LastReplacement.RestoredFrom).To(Equal(stored[len(stored)-2]))
	})
})
