package controllers_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/metrics"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/secrettest"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/stack"
)

var _ = Describe("A secret", func() {
	ItOnEachProvider("is in nothing that a viewer reads, no log, metric, save or output, and no commit", func() {
		storage := sharedStorage()
		bucket := storage.NewBucket()
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "http://%zz/"+r.URL.RawQuery) // Go's error quotes this.
			w.WriteHeader(http.StatusFound)
		}))
		DeferCleanup(server.Close)
		start()
		storageSecret(storage)
		for _, secret := range secrettest.Secrets(ns, server.URL) {
			create(secret)
		}
		chat := &v1alpha1.SessionSandbox{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "chat"}}
		decode(`setup: [{name: fails, script: 'echo $PLANTED; cat planted/file >&2; exit 1'}]`, &chat.Spec)
		secrettest.Plant(&chat.Spec)
		awaitStalled(create(chat), v1alpha1.ReasonSetupFailed)
		places := map[string]string{}
		look := func(place string) {
			viewable, err := secrettest.Viewable(ctx, env.Client)
			Expect(err).NotTo(HaveOccurred())
			places[place] = viewable
		}
		look("the objects after a failed step")

		patch(chat, "spec: {setup: [{name: repository, script: git init -q}]}")
		signed := server.URL + "/report.pdf?signature=" + secrettest.Marker + "attachment"
		Expect(handleOn(chat).Attach(ctx, v1alpha1.Attachment{Name: "report", Source: v1alpha1.Source{HTTP: &v1alpha1.HTTPSource{URL: signed}}})).To(Succeed())
		Expect(shell(awaitReady(fresh(chat)), "cd /workspace; cat planted/file planted/archive/key.pem")).To(Equal(secrettest.Marker + "file" + secrettest.Marker + "archive"))
		run := runOf(fmt.Sprintf("{script: 'echo $PLANTED; echo mine >work; git add -A; git ls-files >&2', outputs: {path: /workspace, s3: %s}}", destination(storage, bucket)))
		Expect(awaitSuccess(run)).To(And(HaveField("Stdout", "***\n"), HaveField("Stderr", "work\n")))
		tokens, err := secrettest.Tokens(ctx, env.Client, stack.Namespace)
		Expect(tokens, err).NotTo(BeEmpty())
		restart(chat)

		look("the objects")
		families, err := metrics.Registry.Gather()
		Expect(err).NotTo(HaveOccurred())
		places["the metrics"], places["the log"], places["the save"] = fmt.Sprint(families), string(operatorLog.Contents()), savedWork(chat)
		for _, key := range storage.Keys(bucket, "p/") {
			places[key] = string(storage.Get(bucket, key))
		}
		Expect(places).To(And(HaveKeyWithValue("the save", ContainSubstring("mine")), HaveKeyWithValue(HaveSuffix("/files/work"), "mine\n")))
		Expect(secrettest.Leaks(places, append(tokens, storage.SecretKey))).To(BeEmpty())
	})
})
