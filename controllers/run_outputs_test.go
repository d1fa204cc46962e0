package controllers_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/outputs"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/gittest"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/s3test"
)

func serveRepository(files map[string]string) string {
	repo := gittest.Start(GinkgoTB(), "")
	repo.Commit(files)
	return repo.URL
}

var _ = Describe("A run's outputs", Ordered, ContinueOnFailure, func() {
	var (
		storage *s3test.Server
		bucket  string
	)
	BeforeAll(func() {
		storage = sharedStorage()
		bucket = storage.NewBucket()
	})
	runWithOutputs := func(script string) *v1alpha1.SandboxRun {
		return runOf(fmt.Sprintf("{script: %q, outputs: {s3: %s}}", script, destination(storage, bucket)))
	}
	stored := func(run *v1alpha1.SandboxRun) map[string]string {
		GinkgoHelper()
		var manifest outputs.Manifest
		Expect(json.Unmarshal(storage.Get(bucket, run.Status.Outputs.Manifest), &manifest)).To(Succeed())
		contents := map[string]string{}
		for _, file := range append(manifest.Files, manifest.Logs...) {
			contents[file.Path] = string(storage.Get(bucket, file.Key))
		}
		return contents
	}

	It("are only what that run wrote, unless it names a path", func() {
		start()
		storageSecret(storage)
		newSession("chat", "{}")
		awaitSuccess(runScript("cd output; echo 1 >score; echo 1 >same-size; mkdir ../built; echo 1 >../built/a"))
		second := runWithOutputs("cd output; echo 2 >same-size; mv ../built .")
		awaitSuccess(second)
		Expect(stored(second)).To(Equal(map[string]string{"same-size": "2\n", "built/a": "1\n", "stdout": "", "stderr": ""}))

		named := func(path string) *v1alpha1.SandboxRun {
			return runOf(fmt.Sprintf("{script: 'true', outputs: {path: %s, s3: %s}}", path, destination(storage, bucket)))
		}
		Expect(awaitSuccess(named("output")).Outputs.Files).To(BeEquivalentTo(3))
		Expect(awaitStalled(named("missing"), v1alpha1.ReasonOutputsFailed)).To(ContainSubstring("exit code 0, but outputs.path"))
	})

	It("reach the bucket from the evaluation sample", func() {
		start()
		storageSecret(storage)
		storage.Put(bucket, "cases/one.txt", []byte("1\n"))
		storage.Put(bucket, "cases/two.txt", []byte("2\n"))
		repo := serveRepository(map[string]string{
			"install.sh":  "echo 10 > factor",
			"evaluate.sh": `for n in $(cat "$1"/*); do echo $((n * $(cat factor))); done > "$2/scores.txt"; echo evaluated`,
		})
		sample, err := os.ReadFile("../config/samples/evaluation.yaml")
		Expect(err).NotTo(HaveOccurred())
		documents := strings.Split(strings.NewReplacer(
			"https://s3.example.com", storage.Endpoint, "bucket: evaluations", "bucket: "+bucket, "https://git.example.com/agent.git", repo,
		).Replace(string(sample)), "\n---\n")
		session, run := &v1alpha1.SessionSandbox{}, &v1alpha1.SandboxRun{}
		decode(documents[0], session)
		decode(documents[1], run)
		session.Namespace, run.Namespace = ns, ns
		create(session)

		Expect(awaitSuccess(create(run)).Outputs).To(Equal(&v1alpha1.OutputsStatus{
			Manifest: fmt.Sprintf("results/%s/evaluation/%s/manifest.json", ns, run.UID), Files: 1, Bytes: 6,
		}))
		Expect(stored(run)).To(Equal(map[string]string{"scores.txt": "10\n20\n", "stdout": "evaluated\n", "stderr": ""}))
	})

	It("of a failed run wait out a bucket that refuses, and an operator restart", func() {
		start()
		secret, chat := storageSecret(storage), newSession("chat", "{}")
		setSecretKey(secret, "wrong")
		run := runWithOutputs("echo x >> count; echo half > output/a; exit 2")
		awaitWaiting(run, v1alpha1.ReasonOutputsFailed)
		Expect(run.Status).To(And(HaveField("Result", v1alpha1.RunFailed), HaveField("CompletionTime", BeNil())))
		env.StopOperator()
		setSecretKey(secret, storage.SecretKey)
		env.StartOperator()
		awaitStalled(run, v1alpha1.ReasonFailed)
		Expect(stored(run)).To(HaveKeyWithValue("a", "half\n"))
		Expect(startsIn(fresh(chat))).To(Equal(1))
	})

	It("keep a run that succeeded from being Ready if they are too large, or die with the sandbox", func() {
		start(withClass("limits: {inputBytes: 1Mi}"))
		secret, chat := storageSecret(storage), newSession("chat", "{}")
		large := runWithOutputs("truncate -s 2M output/a")
		Expect(awaitStalled(large, v1alpha1.ReasonOutputsTooLarge)).To(And(ContainSubstring("exit code 0"), ContainSubstring("1Mi")))
		Expect(stored(large)).NotTo(HaveKey("a"))

		setSecretKey(secret, "wrong")
		lost := runWithOutputs("rm output/a")
		awaitWaiting(lost, v1alpha1.ReasonOutputsFailed)
		env.Local.Kill(fresh(chat).Status.Sandbox.ID)
		Expect(awaitStalled(lost, v1alpha1.ReasonOutputsFailed)).To(ContainSubstring("went away"))
		Expect(lost.Status.Result).To(Equal(v1alpha1.RunSucceeded))
	})
})
