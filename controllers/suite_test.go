package controllers_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	redislogging "github.com/redis/go-redis/v9/logging"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/controllers/operator"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/apiserver"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/kubelet"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/leaktest"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/redistest"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/s3test"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/stack"
)

// The API server lasts for the suite. Each spec starts its own Redis, sandboxes and operator, and ends with a check for leaks.
var (
	ctx       = context.Background()
	apiServer *apiserver.Server

	env   *stack.Stack
	redis *redistest.Server
	// ns is the spec's own namespace.
	ns          string
	operatorLog *gbytes.Buffer

	// sharedStorage starts the suite's S3 server when a spec first needs it, since that takes 15 seconds.
	sharedStorage func() *s3test.Server
)

func TestMain(m *testing.M) { leaktest.Main(m) }

func TestControllers(t *testing.T) {
	log.SetLogger(logr.Discard()) // Each operator has a logger of its own.
	redislogging.Disable()
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(45 * time.Second)
	SetDefaultEventuallyPollingInterval(25 * time.Millisecond)
	sharedStorage = sync.OnceValue(func() *s3test.Server { return s3test.Start(suiteT{GinkgoTB(), t}) })
	RunSpecs(t, "Controllers")
}

// suiteT fails the present spec, and cleans up after the last one.
type suiteT struct {
	s3test.T
	suite *testing.T
}

func (t suiteT) Cleanup(cleanUp func()) { t.suite.Cleanup(cleanUp) }

var _ = BeforeSuite(func() { apiServer, agentProgram = apiserver.Start(GinkgoTB()), kubelet.BuildAgent(GinkgoTB()) })

// start starts the spec's stack, with its options changed by each of adjust.
func start(adjust ...func(*stack.Options)) {
	GinkgoHelper()
	redis, operatorLog = redistest.Start(GinkgoTB()), gbytes.NewBuffer()
	options := stack.Options{Config: apiServer.Config, RedisURL: redis.URL, Logs: operatorLog}
	for _, change := range adjust {
		change(&options)
	}
	DeferCleanup(func() { GinkgoWriter.Print(string(operatorLog.Contents())) })
	env = startStack(options)
	ns = newNamespace()
}

// withClass and withProvider lay YAML over the default spec.
func withClass(spec string) func(*stack.Options) {
	return func(o *stack.Options) { o.Class = func(s *v1alpha1.SandboxClassSpec) { decode(spec, s) } }
}

func withProvider(spec string) func(*stack.Options) {
	return func(o *stack.Options) { o.Provider = func(s *v1alpha1.SandboxProviderSpec) { decode(spec, s) } }
}

func decode(text string, into any) {
	GinkgoHelper()
	Expect(yaml.UnmarshalStrict([]byte(text), into)).To(Succeed())
}

func newNamespace() string {
	GinkgoHelper()
	return create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "team-"}}).Name
}

func create[O client.Object](object O) O {
	GinkgoHelper()
	Expect(env.Client.Create(ctx, object)).To(Succeed())
	return object
}

// newSession creates a session from the YAML of its spec.
func newSession(name, spec string) *v1alpha1.SessionSandbox {
	GinkgoHelper()
	session := &v1alpha1.SessionSandbox{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name}}
	decode(spec, &session.Spec)
	return create(session)
}

// newSecret creates a Secret that sessions may use.
func newSecret(name string, data map[string]string) *corev1.Secret {
	GinkgoHelper()
	return create(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name, Labels: map[string]string{v1alpha1.LabelAllowUse: "true"}},
		StringData: data,
	})
}

func defaultClass() *v1alpha1.SandboxClass {
	return &v1alpha1.SandboxClass{ObjectMeta: metav1.ObjectMeta{Name: stack.ClassName}}
}

func defaultProvider() *v1alpha1.SandboxProvider {
	return &v1alpha1.SandboxProvider{ObjectMeta: metav1.ObjectMeta{Name: stack.ProviderName}}
}

// patch applies a merge patch that is given as YAML.
func patch(object client.Object, change string) {
	GinkgoHelper()
	data, err := yaml.YAMLToJSON([]byte(change))
	Expect(err).NotTo(HaveOccurred())
	Expect(env.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, data))).To(Succeed())
}

// fresh reads an object again, in place.
func fresh[O client.Object](object O) O {
	GinkgoHelper()
	Expect(env.Client.Get(ctx, client.ObjectKeyFromObject(object), object)).To(Succeed())
	return object
}

// remove deletes an object and waits until it is gone.
func remove(object client.Object) {
	GinkgoHelper()
	Expect(env.Client.Delete(ctx, object)).To(Succeed())
	awaitGone(object)
}

func awaitGone(object client.Object) {
	GinkgoHelper()
	Eventually(func() error { return env.Client.Get(ctx, client.ObjectKeyFromObject(object), object) }).Should(Satisfy(apierrors.IsNotFound))
}

// awaitState waits until kstatus gives its verdict on the object with that reason for Ready, and returns the message.
func awaitState(object client.Object, verdict kstatus.Status, reason string) string {
	GinkgoHelper()
	var ready *metav1.Condition
	Eventually(func(g Gomega) {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(fresh(object))
		g.Expect(err).NotTo(HaveOccurred())
		var status v1alpha1.Status
		fields, _ := content["status"].(map[string]any)
		g.Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &status)).To(Succeed())
		g.Expect(status.ObservedGeneration).To(Equal(object.GetGeneration()))
		ready = meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
		g.Expect(ready).NotTo(BeNil())
		g.Expect(ready.Reason).To(Equal(reason), ready.Message)
		g.Expect(meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady)).To(Equal(verdict == kstatus.CurrentStatus))
		result, err := kstatus.Compute(&unstructured.Unstructured{Object: content})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(result.Status).To(Equal(verdict))
	}).Should(Succeed())
	return ready.Message
}

func awaitReady[O client.Object](object O) O {
	GinkgoHelper()
	awaitState(object, kstatus.CurrentStatus, v1alpha1.ReasonReady)
	return object
}

func awaitStalled(object client.Object, reason string) string {
	GinkgoHelper()
	return awaitState(object, kstatus.FailedStatus, reason)
}

func awaitWaiting(object client.Object, reason string) string {
	GinkgoHelper()
	return awaitState(object, kstatus.InProgressStatus, reason)
}

// awaitResting waits for a session that is paused or released on purpose.
func awaitResting(session *v1alpha1.SessionSandbox, reason string) {
	GinkgoHelper()
	awaitState(session, kstatus.CurrentStatus, reason)
	Expect(available(session)).To(BeFalse())
}

// awaitEpoch waits until the session is Ready in that epoch.
func awaitEpoch(session *v1alpha1.SessionSandbox, epoch int) {
	GinkgoHelper()
	Eventually(func() int64 { return fresh(session).Status.Epoch }).Should(BeEquivalentTo(epoch))
	Expect(awaitReady(session).Status.Epoch).To(BeEquivalentTo(epoch))
}

func available(session *v1alpha1.SessionSandbox) bool {
	return meta.IsStatusConditionTrue(session.Status.Conditions, v1alpha1.ConditionAvailable)
}

// awaitSyncs lets the provider be listed that many more times: the way to give the operator time to do wrong.
func awaitSyncs(count int) {
	GinkgoHelper()
	Eventually(sandboxes.lists).Should(BeNumerically(">=", sandboxes.lists()+count))
}

// connectionOf returns the data of the session's connection Secret.
func connectionOf(session *v1alpha1.SessionSandbox) map[string]string {
	GinkgoHelper()
	data := map[string]string{}
	for key, value := range fresh(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: session.Namespace, Name: session.Status.ConnectionSecret}}).Data {
		data[key] = string(value)
	}
	return data
}

// shell runs a script in the session's sandbox as an app would, by the connection Secret, and returns its output.
func shell(session *v1alpha1.SessionSandbox, script string) string {
	GinkgoHelper()
	c := connectionOf(session)
	result, err := envd.New(envd.Endpoint{
		SandboxID: c["sandboxID"], URL: c["url"], Host: c["host"], AccessToken: c["accessToken"], TrafficAccessToken: c["trafficAccessToken"], User: c["user"],
	}).Run(ctx, envd.Script(script))
	Expect(err).NotTo(HaveOccurred())
	Expect(result.ExitCode).To(BeZero(), string(result.Stderr))
	return string(result.Stdout)
}

// bindingOf returns the session's binding, or nil if it is missing or no JSON object.
func bindingOf(session *v1alpha1.SessionSandbox) (fields map[string]any) {
	_ = json.Unmarshal([]byte(env.Redis.Get(ctx, session.Status.BindingKey).Val()), &fields)
	return fields
}

// eventsOf returns a function that lists an object's Events as "Reason: note".
func eventsOf(object client.Object) func() []string {
	return func() (found []string) {
		var list eventsv1.EventList
		Expect(env.Client.List(ctx, &list, client.MatchingFields{"regarding.uid": string(object.GetUID())})).To(Succeed())
		for _, e := range list.Items {
			found = append(found, e.Reason+": "+e.Note)
		}
		return found
	}
}

func withCache(dir string) func(*stack.Options) {
	return func(o *stack.Options) { o.Operator = func(o *operator.Options) { o.Staging.CacheDir = dir } }
}

func emptyDir(dir string) {
	GinkgoHelper()
	Expect(os.RemoveAll(dir)).To(Succeed())
	Expect(os.Mkdir(dir, 0o700)).To(Succeed())
}

func gunzip(compressed []byte) string {
	GinkgoHelper()
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	Expect(err).NotTo(HaveOccurred())
	content, err := io.ReadAll(reader)
	Expect(err).NotTo(HaveOccurred())
	return string(content)
}
